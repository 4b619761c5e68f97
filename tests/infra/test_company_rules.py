"""What a company's account asks for: boundaries, keys, tags, and queues that are already there."""

import json
from pathlib import Path
from uuid import UUID

import pytest
from aws_cdk import App, Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs

from dagbell.contract.settings import load_settings
from dagbell.contract.shared_settings import GatewaySettings, RelaySettings
from dagbell_cdk import Gateway, Relay, Workflow
from tests.support.policies import ALLOWED, NOT_GRANTED, Policies
from tests.support.templates import ACCOUNT, MINIMAL, REGION, Template, synthesise, with_nag

KEYS = {
    name: f"arn:aws:kms:{REGION}:{ACCOUNT}:key/{UUID(int=number)}"
    for number, name in enumerate(["logs", "alarms", "new", "old", "theirs"])
}
THEIRS = f"arn:aws:sqs:{REGION}:{ACCOUNT}:theirs"
DATABASE = "projects/p/instances/i/databases/d"
FILE = f"""
region = "{REGION}"
account = "{ACCOUNT}"
permissions_boundary = "company/Boundary"
dashboards = "overview"
tags = {{ team = "data", tier = "3" }}
logs = {{ retention_days = 400, kms_key = "{KEYS["logs"]}" }}
alarms.kms_key = "{KEYS["alarms"]}"
spanner.database = "{DATABASE}"
{MINIMAL}
tags.tier = "1"
producers = ["210987654321"]
kms_key = "{KEYS["new"]}"
previous_kms_key = "{KEYS["old"]}"
sources = [{{ bucket = "landing" }}, {{ topic_arn = "arn:aws:sns:af-south-1:{ACCOUNT}:far" }}]

[workflows.legacy]
dag_id = "d"
queue_arn = "{THEIRS}"
kms_key = "{KEYS["theirs"]}"

[workflows.waits]
mode = "sensor"
readers = ["arn:aws:iam::{ACCOUNT}:role/Worker"]
previous_kms_key = "{KEYS["old"]}"
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return synthesise(FILE, tmp_path_factory.mktemp("company"), with_nag)


def settings_of(template, function, kind):
    properties = template.properties(function)
    bundle = template.path.with_name(f"asset.{Path(properties['Code']['S3Key']).stem}")
    return load_settings(kind, properties.get("Environment", {}).get("Variables", {}), bundle)


def test_every_role_has_the_boundary(template):
    boundaries = [role.get("PermissionsBoundary") for role in template.all_of("IAM::Role")]

    assert boundaries == [f"arn:aws:iam::{ACCOUNT}:policy/company/Boundary"] * 7


def test_every_log_has_the_key_and_all_but_the_audit_trail_the_retention(template):
    groups = template.all_of("Logs::LogGroup")
    groups.remove(trail := template.properties("GatewayAuditTrail"))

    assert [(g["KmsKeyId"], g["RetentionInDays"]) for g in groups] == [(KEYS["logs"], 400)] * 5
    assert (trail["KmsKeyId"], trail.get("RetentionInDays")) == (KEYS["logs"], None)
    assert f"logs.{REGION}.amazonaws.com" in str(template.warnings)


def test_the_alarm_topic_has_its_key(template):
    assert template.properties("AlarmTopic")["KmsMasterKeyId"] == KEYS["alarms"]
    assert "cloudwatch.amazonaws.com" in str(template.warnings)


@pytest.mark.parametrize(
    ("role", "action", "key", "via", "verdict"),
    [
        ("GatewayFunction", "GenerateDataKey", "alarms", "sns", ALLOWED),
        ("WorkflowsordersTrigger", "GenerateDataKey", "alarms", "sns", NOT_GRANTED),
        ("WorkflowsordersTrigger", "Decrypt", "old", "sqs", ALLOWED),
        ("WorkflowswaitsReader", "Decrypt", "old", "sqs", ALLOWED),
        ("GatewayFunction", "Decrypt", "old", "sqs", ALLOWED),
        ("GatewayFunction", "GenerateDataKey", "old", "sqs", NOT_GRANTED),
        ("WorkflowsordersProducer", "Decrypt", "old", "sqs", NOT_GRANTED),
        ("WorkflowslegacyTrigger", "Decrypt", "theirs", "sqs", ALLOWED),
        ("RelayFunction", "GenerateDataKey", "theirs", "sqs", ALLOWED),
    ],
)
def test_keys_are_granted_to_those_who_need_them(
    template, policies, role, action, key, via, verdict
):
    context = {"kms:ViaService": f"{via}.{REGION}.amazonaws.com"}
    role = template.arn(f"{role}Role")

    assert policies.decide(role, f"kms:{action}", KEYS[key], context=context) == verdict


def test_a_workflows_tags_go_beside_and_over_the_stacks(template):
    def tags(queue):
        return {each["Key"]: each["Value"] for each in template.properties(queue)["Tags"]}

    assert tags("WorkflowsordersQueue").items() >= {"team": "data", "tier": "1"}.items()
    assert tags("WorkflowswaitsQueue")["tier"] == "3"


def test_with_only_the_overview_nothing_points_to_another_dashboard(template):
    (overview,) = template.all_of("CloudWatch::Dashboard")

    assert "#dashboards:" not in overview["DashboardBody"]
    assert "dashboard" not in str(template.all_of("CloudWatch::Alarm"))


def test_a_stack_can_have_no_dashboard(tmp_path):
    template = synthesise('dashboards = "none"' + MINIMAL, tmp_path)

    assert "Dashboard" not in template.path.read_text()


def test_a_topic_in_another_region_gets_no_dead_letter_queue_and_may_send(template, policies):
    (subscription,) = template.all_of("SNS::Subscription")
    queue, context = subscription["Endpoint"], {"aws:SourceArn": subscription["TopicArn"]}
    sender = "sns.af-south-1.amazonaws.com"

    assert (subscription["Region"], subscription.get("RedrivePolicy")) == ("af-south-1", None)
    assert policies.decide(sender, "sqs:SendMessage", queue, context=context) == ALLOWED
    assert "cannot dead-letter to another region" in str(template.warnings)


def test_an_existing_queue_is_read_and_sent_to_but_not_managed(template, policies):
    def may(role, action):
        return policies.decide(template.arn(f"{role}Role"), f"sqs:{action}", THEIRS) == ALLOWED

    dead_letters = template.properties("WorkflowslegacyDeadLetterQueue")

    assert template.properties("WorkflowslegacyMapping")["EventSourceArn"] == THEIRS
    assert template.settings("legacy")["queue_url"].endswith(f"/{ACCOUNT}/theirs")
    assert dead_letters["RedriveAllowPolicy"]["sourceQueueArns"] == [THEIRS]
    assert "theirs" not in str([each["Queues"] for each in template.all_of("SQS::QueuePolicy")])
    assert may("WorkflowslegacyTrigger", "ChangeMessageVisibility")
    assert not may("WorkflowslegacyTrigger", "SetQueueAttributes")
    assert may("GatewayFunction", "SendMessage")
    assert may("RelayFunction", "SendMessage")
    assert settings_of(template, "RelayFunction", RelaySettings).routes["legacy"].queue == "theirs"


@pytest.mark.parametrize(
    ("role", "action", "key", "verdict"),
    [
        ("orders", "PutItem", "note#acme#orders#1", ALLOWED),
        ("orders", "BatchGetItem", "note#acme#orders#1", ALLOWED),
        ("orders", "PutItem", "note#acme#legacy#1", NOT_GRANTED),
        ("orders", "BatchGetItem", "note#acme#orders-eu#1", NOT_GRANTED),
        ("orders", "Scan", "note#acme#orders#1", NOT_GRANTED),
        ("orders", "DeleteItem", "note#acme#orders#1", NOT_GRANTED),
    ],
)
def test_a_workflow_reaches_only_its_own_notes(template, policies, role, action, key, verdict):
    role, table = template.arn(f"Workflows{role}TriggerRole"), template.arn("DagbellNotes")
    context = {"dynamodb:LeadingKeys": [key]}

    assert policies.decide(role, f"dynamodb:{action}", table, context=context) == verdict


def test_a_change_of_fifo_leaves_the_old_queues_their_policies(tmp_path):
    """CloudFormation moves a policy that keeps its ID, and leaves a retained one that has gone."""
    before, after = (
        {
            key: each["DeletionPolicy"]
            for key, each in synthesise(MINIMAL + more, tmp_path / name).resources.items()
            if each["Type"] == "AWS::SQS::QueuePolicy"
        }
        for name, more in (("standard", ""), ("fifo", "fifo = true"))
    )

    assert len(before) == len(after) == 2
    assert not before.keys() & after.keys()
    assert {*before.values(), *after.values()} == {"RetainExceptOnCreate", "Retain"}


def test_an_app_of_ones_own_can_have_all_this_and_the_relay(tmp_path, simulate):
    app = App(outdir=str(tmp_path))
    stack = Stack(app, "own")
    key = kms.Key(stack, "Key")
    queue = sqs.Queue(
        stack,
        "Theirs",
        queue_name="theirs.fifo",
        encryption_master_key=key,
        visibility_timeout=Duration.minutes(6),
    )
    topic = sns.Topic(stack, "Alarms", master_key=key)
    rules = {
        "permissions_boundary": iam.ManagedPolicy.from_managed_policy_name(stack, "B", "Boundary"),
        "logs": {"retention_days": 90, "kms_key": key},
    }
    orders = Workflow(
        stack,
        "orders",
        name="own",
        dag_id="d",
        airflow={"url": "https://airflow.example.com", "secret": "login"},
        queue_arn=queue,
        dashboard=False,
        tags={"tier": "1"},
        **rules,
    )
    Gateway(stack, "Gateway", workflows=[orders], topic=topic, **rules)
    Relay(stack, "Relay", workflows=[orders], spanner={"database": DATABASE}, **rules)

    template = Template(Path(app.synth().directory) / stack.template_file)

    gateway = settings_of(template, "GatewayFunction", GatewaySettings).workflows["orders"]
    route = settings_of(template, "RelayFunction", RelaySettings).routes["orders"]
    assert gateway.queue == route.queue == "theirs.fifo"
    assert gateway.dead_letter_queues == ["own-orders-dlq.fifo"]
    assert {role["PermissionsBoundary"] for role in template.all_of("IAM::Role")} == {
        f"arn:aws:iam::{ACCOUNT}:policy/Boundary"
    }
    assert {each["KmsKeyId"] for each in template.all_of("Logs::LogGroup")} == {template.arn("Key")}
    assert template.all_of("CloudWatch::Dashboard") == []
    assert '"tier"' in json.dumps(template.properties("ordersTrigger")["Tags"])
    for via in ("sns", "sqs"):
        assert (
            Policies(template, simulate).decide(
                template.arn("GatewayFunctionRole"),
                "kms:GenerateDataKey",
                template.arn("Key"),
                context={"kms:ViaService": f"{via}.{REGION}.amazonaws.com"},
            )
            == ALLOWED
        )
