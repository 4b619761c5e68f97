"""Who may do what, by simulating the synthesised policies."""

import fnmatch

import boto3
import pytest
from aws_cdk import App, CliCredentialsStackSynthesizer, DefaultStackSynthesizer, NestedStack, Stack
from aws_cdk.assertions import Template

from dagbell import ConfigError
from dagbell.airflow.secret import read_secret, secret_resources
from dagbell_cdk import Workflow
from tests.support.policies import ALLOWED, DENIED, EVERYTHING, NOT_GRANTED
from tests.support.templates import ACCOUNT, DEPLOYMENT_ROLE, REGION

BROAD = f"arn:aws:iam::{ACCOUNT}:role/Broad"
ADMIN = f"arn:aws:iam::{ACCOUNT}:role/Admin"
SECRETS = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:"
QUEUE = f"arn:aws:sqs:{REGION}:{ACCOUNT}:acme-orders"
DLQ = f"{QUEUE}-dlq"
READING = {"ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility"}
ADMINISTERING = {
    "PurgeQueue",
    "DeleteQueue",
    "SetQueueAttributes",
    "AddPermission",
    "RemovePermission",
    "StartMessageMoveTask",
    "CancelMessageMoveTask",
}
ACTIONS = READING | ADMINISTERING | {"SendMessage"}


def allowed(policies, principal, queue, **options):
    return {
        a for a in ACTIONS if policies.decide(principal, f"sqs:{a}", queue, **options) == ALLOWED
    }


@pytest.mark.parametrize(
    ("role", "on_queue", "on_dlq"),
    [
        ("WorkflowsordersTriggerRole", READING, {"SendMessage"}),
        ("WorkflowsordersProducerRole", {"SendMessage"}, set()),
        ("WorkflowsinvoicesTriggerRole", set(), set()),
    ],
)
def test_each_of_our_roles_may_do_its_job_and_no_more(template, policies, role, on_queue, on_dlq):
    assert allowed(policies, template.arn(role), QUEUE) == on_queue
    assert allowed(policies, template.arn(role), DLQ) == on_dlq


@pytest.mark.parametrize("queue", [QUEUE, DLQ])
@pytest.mark.parametrize("action", sorted(READING | ADMINISTERING))
def test_a_broad_role_is_denied_where_deployment_and_admins_are_not(policies, queue, action):
    verdicts = [
        policies.decide(role, f"sqs:{action}", queue, holding=EVERYTHING)
        for role in (BROAD, DEPLOYMENT_ROLE, ADMIN)
    ]

    assert verdicts == [DENIED, ALLOWED, ALLOWED]


@pytest.mark.parametrize("queue", [QUEUE, DLQ])
def test_nobody_gets_in_without_tls(policies, queue):
    plain = {"aws:SecureTransport": "false"}

    assert allowed(policies, ADMIN, queue, holding=EVERYTHING, context=plain) == set()


@pytest.mark.parametrize(
    ("producer", "holding", "expected"),
    [
        (f"arn:aws:iam::{ACCOUNT}:role/Checkout", None, {"SendMessage"}),
        ("arn:aws:iam::210987654321:role/Any", EVERYTHING, {"SendMessage"}),
        ("arn:aws:iam::999999999999:role/Stranger", EVERYTHING, set()),
    ],
)
def test_only_listed_producers_get_a_grant(policies, producer, holding, expected):
    assert allowed(policies, producer, QUEUE, holding=holding) == expected


def test_only_listed_producers_may_assume_the_producer_role(template):
    trust = template.properties("WorkflowsordersProducerRole")["AssumeRolePolicyDocument"]

    assert [statement["Principal"]["AWS"] for statement in trust["Statement"]] == [
        f"arn:aws:iam::{ACCOUNT}:role/Checkout",
        "arn:aws:iam::210987654321:root",
    ]


@pytest.mark.parametrize(("workflow", "verdict"), [("orders", ALLOWED), ("invoices", NOT_GRANTED)])
def test_a_trigger_reaches_only_its_own_secret_and_logs(template, policies, workflow, verdict):
    role = template.arn("WorkflowsordersTriggerRole")
    stream = f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:/aws/lambda/acme-{workflow}:log-stream:s"

    assert policies.decide(role, "logs:PutLogEvents", stream) == verdict
    secret = f"{SECRETS}acme/{workflow}-AbC123"
    assert policies.decide(role, "secretsmanager:GetSecretValue", secret) == verdict


@pytest.mark.parametrize(
    ("workflow", "expected"),
    [("invoices", {"GetItem", "BatchGetItem", "PutItem"}), ("ledger", set()), ("orders", set())],
)
def test_only_its_own_trigger_touches_a_ledger(template, policies, workflow, expected):
    role, table = (
        template.arn(f"Workflows{workflow}TriggerRole"),
        template.arn("WorkflowsinvoicesLedger"),
    )
    actions = {
        "GetItem",
        "BatchGetItem",
        "PutItem",
        "UpdateItem",
        "DeleteItem",
        "BatchWriteItem",
        "Query",
        "Scan",
    }

    assert {
        a for a in actions if policies.decide(role, f"dynamodb:{a}", table) == ALLOWED
    } == expected


def test_no_role_has_a_managed_policy_or_a_wildcard(template):
    roles = template.all_of("IAM::Role")
    documents = [p["PolicyDocument"] for role in roles for p in role.get("Policies", [])]
    documents += [policy["PolicyDocument"] for policy in template.all_of("IAM::Policy")]

    assert not any("ManagedPolicyArns" in role for role in roles)
    for statement in (each for document in documents for each in document["Statement"]):
        assert "*" not in str(statement["Action"])
        assert statement["Resource"] != "*"


def test_cloudwatch_may_publish_to_the_alarm_topic_for_this_account_only(template, policies):
    def verdict(account):
        return policies.decide(
            "cloudwatch.amazonaws.com",
            "sns:Publish",
            template.arn("AlarmTopic"),
            context={"aws:SourceAccount": account},
        )

    assert (verdict(ACCOUNT), verdict("999999999999")) == (ALLOWED, NOT_GRANTED)


@pytest.mark.parametrize("name", ["airflow-secret", "acme/airflow"])
@pytest.mark.parametrize("form", ["name", "partial ARN", "full ARN"])
def test_the_secrets_grant_and_look_up_agree(mocked_aws, name, form):
    client = boto3.client("secretsmanager")
    arn = client.create_secret(Name=name, SecretString='{"token": "t"}')["ARN"]
    secret = {"name": name, "partial ARN": SECRETS + name, "full ARN": arn}[form]
    granted = secret_resources(secret, SECRETS)

    assert read_secret(client, secret) == {"token": "t"}
    assert any(fnmatch.fnmatchcase(arn, each) for each in granted)
    assert not any(fnmatch.fnmatchcase(f"{SECRETS}{name}-prod-AbC123", each) for each in granted)


def workflow_in(stack, **options):
    airflow = {"url": "https://airflow.example.com", "secret": "s"}
    return Workflow(stack, "orders", name="acme", dag_id="d", airflow=airflow, **options)


@pytest.mark.parametrize(
    ("options", "role"),
    [
        ({"cloud_formation_execution_role": ADMIN}, ADMIN),
        ({"qualifier": "data"}, "role/cdk-data-cfn-exec-role-${AWS::AccountId}-${AWS::Region}"),
    ],
)
def test_a_custom_deployment_role_is_the_one_exempted_even_in_a_nested_stack(options, role):
    stack = NestedStack(
        Stack(App(), "own", synthesizer=DefaultStackSynthesizer(**options)), "inner"
    )
    workflow_in(stack)

    assert role in str(Template.from_stack(stack).find_resources("AWS::SQS::QueuePolicy"))


def test_a_stack_that_would_lock_its_deployer_out_is_refused():
    def stack():
        return Stack(App(), "own", synthesizer=CliCredentialsStackSynthesizer())

    with pytest.raises(ConfigError, match="admin_roles"):
        workflow_in(stack())
    assert workflow_in(stack(), admin_roles=[ADMIN]).producer_role is None
