"""Keys, MWAA, private networks, private certificates and apps of one's own."""

import runpy
from functools import partial
from pathlib import Path

import pytest
from aws_cdk import App

from fakes.mwaa import private_tls
from tests.support.policies import ALLOWED, DENIED, NOT_GRANTED, Policies
from tests.support.templates import ACCOUNT, MINIMAL, REGION, Template, synthesise, with_nag

KEYS = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/"
QUEUE_KEY = "11111111-aaaa-4aaa-8aaa-111111111111"


def test_an_own_key_covers_both_queues(template):
    for queue in ("WorkflowsfilesQueue", "WorkflowsfilesDeadLetterQueue"):
        assert template.properties(queue)["KmsMasterKeyId"] == KEYS + QUEUE_KEY


@pytest.mark.parametrize(
    ("role", "action", "key", "via", "verdict"),
    [
        ("filesTrigger", "Decrypt", QUEUE_KEY, "sqs", ALLOWED),
        ("filesTrigger", "GenerateDataKey", QUEUE_KEY, "sqs", ALLOWED),
        ("filesProducer", "GenerateDataKey", QUEUE_KEY, "sqs", ALLOWED),
        ("filesProducer", "Decrypt", QUEUE_KEY, "s3", NOT_GRANTED),
        ("ordersTrigger", "Decrypt", QUEUE_KEY, "sqs", NOT_GRANTED),
        ("ledgerTrigger", "Decrypt", "secrets", "secretsmanager", ALLOWED),
    ],
)
def test_a_key_is_granted_only_through_its_service(
    template, policies, role, action, key, via, verdict
):
    context = {"kms:ViaService": f"{via}.{REGION}.amazonaws.com"}

    assert (
        policies.decide(
            template.arn(f"Workflows{role}Role"), f"kms:{action}", KEYS + key, context=context
        )
        == verdict
    )


def test_mwaa_is_granted_for_one_environment_and_one_role_and_no_secret(template, policies):
    role = template.arn("WorkflowsfilesTriggerRole")
    verdicts = [
        policies.decide(
            role, "airflow:CreateWebLoginToken", f"arn:aws:airflow:{REGION}:{ACCOUNT}:role/{each}"
        )
        for each in ("acme-airflow/Op", "acme-airflow/Admin", "other/Op")
    ]

    assert verdicts == [ALLOWED, NOT_GRANTED, NOT_GRANTED]
    assert "secretsmanager" not in str(template.properties("WorkflowsfilesTriggerRole"))


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    private_tls(folder / "ca.pem")
    more = f"""airflow.ca_bundle = "{folder}/ca.pem"
        [workflows.other]
        dag_id = "d"
        [network]
        vpc_id = "vpc-0a1b2c3d"
        subnet_ids = ["subnet-0a1b2c3d", "subnet-1a1b2c3d"]"""
    return synthesise(MINIMAL + more, folder / "out", with_nag)


def test_functions_join_the_network_and_their_code_cannot_use_its_rights(private, simulate):
    networks = [
        private.properties(f"Workflows{key}Trigger")["VpcConfig"] for key in ("orders", "other")
    ]
    role, policies = private.arn("WorkflowsordersTriggerRole"), Policies(private, simulate)
    interface = f"arn:aws:ec2:{REGION}:{ACCOUNT}:network-interface/eni-1"
    from_code = {"lambda:SourceFunctionArn": private.arn("WorkflowsordersTrigger")}

    assert networks[0] == networks[1]
    assert networks[0]["SubnetIds"] == ["subnet-0a1b2c3d", "subnet-1a1b2c3d"]
    assert policies.decide(role, "ec2:DeleteNetworkInterface", interface) == ALLOWED
    assert (
        policies.decide(role, "ec2:DeleteNetworkInterface", interface, context=from_code) == DENIED
    )


def test_a_private_authority_ships_with_the_function_that_trusts_it(private):
    key = private.properties("WorkflowsordersTrigger")["Code"]["S3Key"]
    shipped = (
        private.path.with_name(f"asset.{Path(key).stem}") / private.settings("orders")["ca_file"]
    )

    assert shipped.read_text() == (private.path.parents[1] / "ca.pem").read_text()
    assert "ca_file" not in private.settings("other")


def test_the_example_app_synthesises_with_its_own_resources_wired_in(
    tmp_path, simulate, monkeypatch
):
    monkeypatch.setattr("aws_cdk.App", partial(App, outdir=str(tmp_path)))
    runpy.run_path(str(Path(__file__).parents[2] / "examples/own_app/app.py"), run_name="__main__")

    template = Template(tmp_path / "shop.template.json")
    decide = Policies(template, simulate).decide
    assert (
        decide(template.arn("Checkout"), "sqs:SendMessage", template.arn("ordersQueue")) == ALLOWED
    )
    assert template.all_of("SNS::Subscription")[0]["TopicArn"] == template.arn("Refunds")
    assert template.all_of("Events::Rule")[0]["EventPattern"]["detail"]["bucket"] == {
        "name": [template.logical_id("Uploads")]
    }
    assert template.logical_id("AirflowLogin") in str(template.properties("ordersTriggerRole"))
