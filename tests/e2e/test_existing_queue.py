"""A queue that was made outside the stack feeds a workflow, and stays as it was."""

import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import rig
from rig.deployment import Deployment
from rig.errors import CommandFailed
from rig.queues import Queue
from rig.tools import CHECKOUT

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


@pytest.mark.slow
def test_a_first_deployment_that_fails_after_reading_the_queue_loses_nothing(aws, tmp_path):
    sqs, cloudformation = aws.client("sqs"), aws.client("cloudformation")
    sqs.create_queue(QueueName="their-backlog", Attributes={"VisibilityTimeout": "90"})
    theirs, waiting = Queue(sqs, "their-backlog"), [f"ord_{n:02}" for n in range(25)]
    theirs.send_all(waiting)
    stack = Deployment(aws, tmp_path)
    shutil.copy(CHECKOUT / "cdk.json", tmp_path)
    stack.config_path.write_text(f"""name = "doomed"
        airflow = {{ url = "http://127.0.0.1:9", secret = "unused" }}
        [workflows.orders]
        dag_id = "d"
        queue_arn = "arn:aws:sqs:{aws.region}:{aws.account}:their-backlog"
        gather.max_wait_seconds = 600""")
    stack.cdk("synth", "--quiet")
    template = stack.template()
    template["Resources"]["LastStep"] = {
        "Type": "AWS::CloudFormation::WaitCondition",
        "CreationPolicy": {"ResourceSignal": {"Timeout": "PT2M"}},
        "DependsOn": list(template["Resources"]),
    }
    (tmp_path / "cdk.out/doomed.template.json").write_text(json.dumps(template))

    with ThreadPoolExecutor() as pool:
        deploying = pool.submit(stack.cdk, "deploy", "--require-approval=never", "--app=cdk.out")
        theirs.wait_until_drained(timeout=120)
        cloudformation.signal_resource(
            StackName="doomed", LogicalResourceId="LastStep", UniqueId="test", Status="FAILURE"
        )
        with pytest.raises(CommandFailed, match="ROLLBACK_COMPLETE"):
            deploying.result()

    letters = Queue(sqs, "doomed-orders-dlq")
    (letter,) = letters.peek()
    assert sorted(json.loads(letter.body)["record_ids"]) == waiting

    stack.cdk("destroy", "--force", "--app=cdk.out")
    (logical_id,) = (
        key
        for key, each in template["Resources"].items()
        if each.get("Properties", {}).get("QueueName") == letters.name
    )
    (tmp_path / "kept.json").write_text(json.dumps({logical_id: {"QueueUrl": letters.url}}))
    # CDK's bucket has the failing template under the hash of this one, so it has to differ.
    stack.config_path.write_text(f"{stack.config_path.read_text()}\nretry_hours = 48")
    stack.cdk("import", "--resource-mapping", "kept.json")
    stack.deploy()
    stack.dagbell("dlq", "redrive", "orders", "--why", "It is deployed now", "--yes")
    orders = stack.workflow("orders")
    assert sorted(orders.wait_for_log("gathered")["record_ids"]) == waiting
