"""The uploaded code runs under Lambda's own runtime client, with only boto3 beside it."""

import time

import pytest

import rig
from rig.processes import run
from rig.tools import LAMBDA_PYTHON_VERSION, lambda_python, tool_environment


def sqs_record(message_id, body):
    return {
        "messageId": message_id,
        "receiptHandle": f"receipt-of-{message_id}",
        "body": body,
        "attributes": {
            "SentTimestamp": str(int(time.time() * 1000)),
            "ApproximateReceiveCount": "1",
        },
        "messageAttributes": {},
    }


@pytest.fixture(scope="module")
def function(stack, orders, aws):
    with rig.running_function(
        stack.bundle_folder("orders"),
        stack.function_properties("orders")["Handler"],
        orders.environment() | {"AWS_ENDPOINT_URL": aws.endpoint},
    ) as function:
        yield function


def test_the_bundle_starts_a_run(function, airflow3, new_id):
    record_id = new_id()

    reply = function.invoke({"Records": [sqs_record(new_id("message"), record_id)]})

    assert reply == {"batchItemFailures": []}
    assert len(airflow3.runs_with("process_orders", record_id)) == 1


@pytest.mark.parametrize("value", ["4111111111111111", "GB82WEST12345698765432"])
def test_the_bundle_holds_what_the_screen_imports_late(function, orders, new_id, value):
    message_id = new_id("message")

    reply = function.invoke({"Records": [sqs_record(message_id, value)]})

    assert reply == {"batchItemFailures": []}
    assert orders.dead_letters()[message_id].reason == "personal_data"


def test_bundles_run_on_the_python_that_the_template_names(stack):
    if not lambda_python():
        raise rig.Unavailable(f"Python {LAMBDA_PYTHON_VERSION} is not installed.")
    version = "import sysconfig; print('python' + sysconfig.get_python_version())"

    for name in ("lambda", "ministack"):
        found = run([tool_environment(name) / "bin/python", "-c", version], env={})
        assert found.strip() == stack.function_properties("orders")["Runtime"]
