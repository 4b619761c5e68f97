"""An operator and an approver, who call a gateway on the emulator."""

import json
from contextlib import contextmanager

from fakes.function_url import running_function_url


def operators_table(aws):
    """Every repair then needs the approver."""
    roles = f"arn:aws:iam::{aws.account}:role"
    return f"""[operators]
        roles = ["{roles}/OnCall"]
        approvers = ["{roles}/Lead"]
        approval_above = 0
        """


@contextmanager
def signing_in(aws, stack_name):
    """Yields a function that gives a person's variables. The emulator's own URL is not local."""
    client = aws.client("lambda")

    def invoke(event):
        reply = client.invoke(FunctionName=f"{stack_name}_gateway", Payload=json.dumps(event))
        return json.load(reply["Payload"])

    people = {
        key: f"arn:aws:sts::{aws.account}:assumed-role/{role}/{key}"
        for key, role in (("operator", "OnCall"), ("approver", "Lead"))
    }
    with running_function_url(invoke, people) as url:
        yield lambda who: {"AWS_ENDPOINT_URL_LAMBDA": url, "AWS_ACCESS_KEY_ID": who}
