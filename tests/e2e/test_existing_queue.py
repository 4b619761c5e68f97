"""A queue that was made outside the stack feeds a workflow, and stays as it was."""

import json
import shlex

import pytest

import rig

LASTING = ("Policy", "RedrivePolicy", "VisibilityTimeout", "MessageRetentionPeriod", "QueueArn")


def settings_of(sqs, url):
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert attributes.keys() >= set(LASTING)
    lasting = {k: v for k, v in attributes.items() if not k.startswith("Approximate")}
    return lasting, sqs.list_queue_tags(QueueUrl=url).get("Tags")


@pytest.fixture
def their_queue(aws):
    sqs, arn = aws.client("sqs"), f"arn:aws:sqs:{aws.region}:{aws.account}:their-orders"
    sqs.create_queue(QueueName="their-orders-failed")
    sending = {"Effect": "Allow", "Principal": {"AWS": "210987654321"}, "Action": "sqs:SendMessage"}
    redrive = {"deadLetterTargetArn": f"{arn}-failed", "maxReceiveCount": 5}
    attributes = {
        "VisibilityTimeout": "90",
        "Policy": json.dumps({"Version": "2012-10-17", "Statement": [sending | {"Resource": arn}]}),
        "RedrivePolicy": json.dumps(redrive),
    }
    made = sqs.create_queue(QueueName="their-orders", Attributes=attributes, tags={"team": "shop"})
    return arn, made["QueueUrl"]


@pytest.mark.slow
def test_it_feeds_a_workflow_that_every_command_can_work_with(
    aws, airflow3, their_queue, new_id, tmp_path
):
    (arn, url), sqs, by_name = their_queue, aws.client("sqs"), ("--name", "guest")
    before, (waiting, published, refused) = (
        settings_of(sqs, url),
        (new_id(), new_id(), new_id("inv")),
    )
    sqs.send_message(QueueUrl=url, MessageBody=waiting)
    rig.create_login(aws, airflow3, dag_id="strict_orders", secret="guest/airflow")
    config = f"""name = "guest"
        airflow = {{ url = "{airflow3.url}", secret = "guest/airflow" }}
        workflows.orders = {{ dag_id = "strict_orders", queue_arn = "{arn}" }}"""
    stack = rig.deploy(aws, config, tmp_path)
    orders = stack.workflow("orders")

    def doctor(*where):
        (report,) = json.loads(stack.dagbell("doctor", "--json", *where, check=False).stdout)[
            "workflows"
        ]
        return {each["name"]: each for each in report["checks"] if each["result"] != "ok"}

    stack.dagbell("publish", "orders", published, *by_name)
    stack.dagbell("publish", "orders", refused)
    orders.queue.wait_until_drained()
    for record_id in (waiting, published):
        assert len(airflow3.runs_with("strict_orders", record_id)) == 1
    (status,) = json.loads(stack.dagbell("status", "--json", *by_name).stdout)["workflows"]
    assert status["dead_letters"] == 1

    with orders.not_polling():
        stack.dagbell("dlq", "redrive", "orders", "--why", "To try again", "--yes")
        assert (orders.queue.depth(), orders.dead_letter_queue.depth()) == (1, 0)

    lapses = doctor()
    assert lapses.keys() >= {"visibility", "retention", "redrive", "reading", "changing"}
    assert doctor(*by_name) == lapses
    assert settings_of(sqs, url) == before

    statements = []
    for fix in (each["fix"] for each in lapses.values()):
        if "policy: " in fix:
            statements.append(json.loads(fix.partition("policy: ")[2]))
        else:
            attributes = json.loads(shlex.split(fix.partition("Run: ")[2])[-1])
            sqs.set_queue_attributes(QueueUrl=url, Attributes=attributes)
    sqs.set_queue_attributes(
        QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": statements})}
    )
    assert doctor() == {}

    restored = settings_of(sqs, url)
    stack.cdk("destroy", "--force", "--app", "cdk.out")
    assert settings_of(sqs, url) == restored
