"""What `dagbell doctor` says of a queue that dagbell does not manage."""

import json
import shlex
from pathlib import Path

import boto3
import pytest

from dagbell.config import WorkflowConfig
from dagbell_cli.inspection.existing_queue import ExistingQueue, queue_checks

ARN = "arn:aws:sqs:us-east-1:123456789012:theirs"
DLQ = "arn:aws:sqs:us-east-1:123456789012:acme-orders-dlq"
KEY = "arn:aws:kms:us-east-1:123456789012:key/k1"
READER, ADMIN = (f"arn:aws:iam::123456789012:role/{each}" for each in ("Trigger", "Admin"))
AS_SQS_MAKES_IT = {
    "QueueArn": ARN,
    "VisibilityTimeout": "30",
    "MessageRetentionPeriod": "345600",
    "MaximumMessageSize": "1048576",
}


def sparing(*roles):
    return {"ArnNotEquals": {"aws:PrincipalArn": list(roles)}}


DLQ_POLICY = json.dumps(
    {
        "Statement": [
            {"Sid": "TheReaderSendsDeadLetters", "Principal": {"AWS": READER}},
            {"Sid": "OnlyAdminsAdminister", "Condition": sparing(ADMIN)},
        ]
    }
)


def examine(attributes, **workflow):
    attributes = AS_SQS_MAKES_IT | attributes
    queue = ExistingQueue("url", attributes, WorkflowConfig(**workflow), DLQ, DLQ_POLICY)
    return {check.name: check for check in queue_checks(queue)}


def redrive(target, receives):
    return {
        "RedrivePolicy": json.dumps({"deadLetterTargetArn": target, "maxReceiveCount": receives})
    }


def deny(**fields):
    usual = {"Effect": "Deny", "Principal": "*", "Action": "SQS:*", "Resource": ARN}
    return {"Policy": json.dumps({"Statement": usual | fields})}


def test_a_new_queue_keeps_no_promise_and_the_printed_fixes_restore_them_all():
    before = examine({})
    settings, statements = {}, []
    for check in before.values():
        if "policy: " in check.fix:
            statements.append(json.loads(check.fix.partition("policy: ")[2]))
        else:
            settings |= json.loads(shlex.split(check.fix.partition("Run: ")[2])[-1])

    after = examine(settings | {"Policy": json.dumps({"Statement": statements})})

    assert {name: check.result for name, check in before.items()} == {
        **dict.fromkeys(["visibility", "retention", "redrive"], "failed"),
        **dict.fromkeys(["size", "encryption", "reading", "changing"], "warning"),
    }
    assert {check.result for check in after.values()} == {"ok"}
    assert " --region us-east-1 " in before["visibility"].fix
    assert "Set retry_hours = 95" in before["retention"].fix
    assert examine({}, retry_hours=95)["retention"].result == "warning"


@pytest.mark.parametrize(
    ("attributes", "name", "result", "words"),
    [
        (redrive(DLQ, "5"), "redrive", "warning", "after 5 receives. Each retry is a receive"),
        (redrive(f"{ARN}-dlq", 1000), "redrive", "warning", "do not see that queue"),
        ({"VisibilityTimeout": "60"}, "visibility", "warning", "can come back"),
        ({"KmsMasterKeyId": KEY}, "encryption", "failed", "may not use the queue's key"),
        ({"ContentBasedDeduplication": "true"}, "repeats", "warning", "second update"),
        (deny(Condition=sparing(READER)), "reading", "ok", "Only dagbell"),
        (deny(Condition=sparing(ADMIN)), "reading", "failed", "denies dagbell's own role"),
        (deny(Condition=sparing(READER, f"{ADMIN}2")), "reading", "warning", "Other roles"),
        (deny(Condition=sparing("arn:aws:iam::*:role/*")), "changing", "warning", "Other roles"),
        (deny(Condition={"Bool": {"aws:SecureTransport": "false"}}), "reading", "warning", "Other"),
        (deny(Condition=sparing(READER), Resource=DLQ), "reading", "warning", "Other roles"),
        (deny(Condition=sparing(READER), Action="sqs:Receive*"), "reading", "warning", "Other"),
    ],
)
def test_only_what_holds_is_reported_as_holding(attributes, name, result, words):
    check = examine(attributes)[name]

    assert (check.result, words in check.finding) == (result, True)


@pytest.mark.parametrize("key", [KEY, "k1", "alias/aws/sqs"])
def test_a_key_that_the_function_may_use_draws_no_remark(key):
    assert "encryption" not in examine({"KmsMasterKeyId": key}, kms_key=KEY)


def test_a_queue_can_be_examined_before_anything_is_deployed(dagbell, mocked_aws):
    boto3.client("sqs").create_queue(QueueName="theirs")
    Path("dagbell.toml").write_text(
        f"""name = "acme"
        workflows.orders = {{ mode = "sensor", readers = ["{READER}"], queue_arn = "{ARN}" }}"""
    )

    result = dagbell("doctor", "--json")

    checks = {c["name"]: c for c in json.loads(result.stdout)["workflows"][0]["checks"]}
    assert result.exit_code == 1
    assert checks["redrive"]["fix"].startswith("Deploy first")
    assert "was not checked" in checks["policy"]["finding"]


def test_the_function_of_arrivals_needs_as_much_of_a_queue_as_a_trigger():
    checks = examine({}, mode="arrivals")

    assert (checks["visibility"].result, checks["retention"].result) == ("failed", "failed")
