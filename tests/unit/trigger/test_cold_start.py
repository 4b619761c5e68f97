"""What a workflow does not use is not imported, as each module slows its cold start."""

import subprocess
import sys

UNUSED = (
    *("dagbell.contract.answers", "dagbell.contract.shared_settings", "dagbell.sqs.publisher"),
    *("dagbell.trigger.answering", "dagbell.trigger.watching", "dagbell.trigger.delivery.packed"),
    *("dagbell.trigger.delivery.gathered", "dagbell.trigger.delivery.dated"),
)


def test_the_handler_imports_only_what_every_workflow_needs():
    program = "import sys, dagbell.trigger.handler; print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert "dagbell.trigger.consuming.consumer" in modules
    assert [each for each in modules if each.startswith(UNUSED)] == []
