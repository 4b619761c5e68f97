"""Who can reach the gateway, and what the gateway can reach."""

import json
from pathlib import Path

import pytest

from dagbell.contract.settings import load_settings
from dagbell.contract.shared_settings import GatewaySettings
from tests.support.policies import ALLOWED, DENIED, EVERYTHING, NOT_GRANTED
from tests.support.templates import ACCOUNT, DEPLOYMENT_ROLE, REGION

ROLES = f"arn:aws:iam::{ACCOUNT}:role/"
QUEUE = f"arn:aws:sqs:{REGION}:{ACCOUNT}:acme-orders"
GATEWAY = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:acme_gateway"


@pytest.mark.parametrize("action", ["sqs:ReceiveMessage", "sqs:DeleteMessage"])
def test_only_the_gateway_reads_dead_letters_and_it_reads_nothing_else(template, policies, action):
    gateway = template.arn("GatewayFunctionRole")

    for dlq in (f"{QUEUE}-dlq", QUEUE.replace("orders", "ledger-source-dlq")):
        assert policies.decide(gateway, action, dlq) == ALLOWED
        for role in ("OnCall", "Broad"):
            assert policies.decide(ROLES + role, action, dlq, holding=EVERYTHING) == DENIED
    assert policies.decide(gateway, action, QUEUE) == DENIED
    assert policies.decide(gateway, "sqs:SendMessage", QUEUE) == ALLOWED
    assert policies.decide(gateway, "sqs:PurgeQueue", f"{QUEUE}-dlq") == DENIED


@pytest.mark.parametrize(
    ("role", "verdict"),
    [("OnCall", ALLOWED), ("Lead", ALLOWED), ("Billing", ALLOWED), ("Other", NOT_GRANTED)],
)
def test_listed_roles_may_call_the_url_with_no_policy_of_their_own(policies, role, verdict):
    through_url = {"lambda:InvokedViaFunctionUrl": "true"}

    for action in ("InvokeFunctionUrl", "InvokeFunction"):
        assert (
            policies.decide(ROLES + role, f"lambda:{action}", GATEWAY, context=through_url)
            == verdict
        )


@pytest.mark.parametrize("role", [f"{ROLES}OnCall", f"{ROLES}Admin", DEPLOYMENT_ROLE])
@pytest.mark.parametrize("context", [{}, {"lambda:InvokedViaFunctionUrl": "false"}])
def test_nobody_invokes_the_gateway_directly(policies, role, context):
    assert (
        policies.decide(role, "lambda:InvokeFunction", GATEWAY, holding=EVERYTHING, context=context)
        == DENIED
    )


def test_the_deny_covers_versions_too(template):
    (policy,) = template.all_of("Lambda::ResourcePolicy")

    assert policy["PolicyDocument"]["Statement"][-1]["Resource"] == [GATEWAY, f"{GATEWAY}:*"]


def test_only_the_gateway_writes_plans(template, policies):
    store = template.arn("GatewayStore")

    assert (
        policies.decide(template.arn("GatewayFunctionRole"), "dynamodb:PutItem", store) == ALLOWED
    )
    assert policies.decide(f"{ROLES}Broad", "dynamodb:PutItem", store, holding=EVERYTHING) == DENIED


def test_the_url_needs_a_signature_and_no_permission_resource_overwrites_the_policy(template):
    assert [url["AuthType"] for url in template.all_of("Lambda::Url")] == ["AWS_IAM"]
    permitted = {each["FunctionName"] for each in template.all_of("Lambda::Permission")}
    assert template.properties("GatewayFunction")["FunctionName"] not in permitted


def test_the_gateway_can_add_to_its_trail_but_not_erase_it(template, policies):
    role, group = (
        template.arn("GatewayFunctionRole"),
        template.arn("GatewayAuditTrail").removesuffix(":*"),
    )
    stream = f"{group}:log-stream:s"

    assert policies.decide(role, "logs:PutLogEvents", stream) == ALLOWED
    assert policies.decide(role, "logs:DeleteLogStream", stream) == NOT_GRANTED
    for action in (
        "DeleteLogGroup",
        "PutRetentionPolicy",
        "PutDataProtectionPolicy",
        "AssociateKmsKey",
    ):
        assert policies.decide(role, f"logs:{action}", group) == NOT_GRANTED
    assert "RetentionInDays" not in template.properties("GatewayAuditTrail")


def test_the_gateway_reads_back_who_operates_what(template):
    function = template.properties("GatewayFunction")
    bundle = template.path.with_name(f"asset.{Path(function['Code']['S3Key']).stem}")

    settings = load_settings(GatewaySettings, function["Environment"]["Variables"], bundle)

    assert settings.store_table == template.logical_id("GatewayStore")
    assert (settings.enforced, settings.approval_above) == (True, 100)
    assert settings.workflows["orders"].operators == [f"{ROLES}OnCall"]
    assert settings.workflows["invoices"].operators == [f"{ROLES}OnCall", f"{ROLES}Billing"]
    assert settings.workflows["invoices"].approvers == [f"{ROLES}Lead"]


def test_dead_letters_raise_an_alarm_well_before_they_expire(template):
    alarm = template.properties("Workflowsordersdeadlettersexpiringalarm")

    # A message can reach the dead-letter queue five days old.
    assert 5 + alarm["DatapointsToAlarm"] * alarm["Period"] / 86_400 < 14
    assert "acme-orders-dlq" in json.dumps(alarm["Dimensions"])
