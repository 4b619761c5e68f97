"""Each function's role has all that the function needs, and nothing that it could do without."""

import json
from uuid import UUID

import boto3
import pytest

from dagbell_cli.trying.mocked_aws import mocked_aws
from fakes.airflow import running_fake_airflow
from fakes.mwaa import ENVIRONMENT, boto_variables, running_fake_mwaa
from tests.support.gateway import role
from tests.support.iam.judging import denials
from tests.support.iam.rehearsal import STUCK, Rehearsal
from tests.support.iam.stand_ins import create_on_moto
from tests.support.policies import ALLOWED, Policies
from tests.support.templates import ACCOUNT, REGION, synthesise

KEYS = {
    name: f"arn:aws:kms:{REGION}:{ACCOUNT}:key/{UUID(int=number)}"
    for number, name in enumerate(["logs", "alarms", "queue", "previous", "secret"])
}
# It must have every setting that gives a function a grant.
FILE = f"""
name = "acme"
account = "{ACCOUNT}"
region = "{REGION}"
dashboards = "overview"
logs.kms_key = "{KEYS["logs"]}"
alarms.kms_key = "{KEYS["alarms"]}"
network = {{ vpc_id = "vpc-0a1b2c3d", subnet_ids = ["subnet-0a1b2c3d", "subnet-1a1b2c3d"] }}
operators = {{ roles = ["{role("OnCall")}"], approvers = ["{role("Lead")}"], approval_above = 0 }}
spanner.database = "projects/p/instances/i/databases/d"

[workflows.plain]
dag_id = "process_orders"
airflow = {{ url = "URL", secret = "keyed", secret_kms_key = "{KEYS["secret"]}" }}
max_ids_per_run = 50
kms_key = "{KEYS["queue"]}"
previous_kms_key = "{KEYS["previous"]}"

[workflows.packed]
dag_id = "process_orders"
airflow = {{ auth = "mwaa", environment = "{ENVIRONMENT}", role = "Op", ca_bundle = "CA_FILE" }}
max_ids_per_run = 50
pack = true
fifo = true
sources = [{{ bucket = "landing" }}]

[workflows.dated]
dag_id = "process_orders"
airflow = {{ url = "URL", secret = "airflow" }}
logical_date = "{{id}}"
if_date_taken = "rerun"
sources = [{{ topic_arn = "arn:aws:sns:{REGION}:{ACCOUNT}:days" }}]
expect = {{ ids = ["{{due:%Y-%m-%d}}"], by = "0 6 * * *" }}

[workflows.gathered]
dag_id = "process_orders"
airflow = {{ url = "URL", secret = "airflow" }}
gather = {{ until = ["{STUCK}"], max_wait_seconds = 600 }}
kms_key = "{KEYS["queue"]}"

[workflows.arrivals]
mode = "arrivals"
readers = ["{role("Worker")}"]
"""


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory, simulate):
    """The template's account, and all that its functions needed."""
    folder = tmp_path_factory.mktemp("grants")
    with (
        running_fake_airflow() as airflow,
        running_fake_mwaa(airflow, folder / "ca.pem") as mwaa,
        pytest.MonkeyPatch.context() as monkeypatch,
        mocked_aws(),
    ):
        text = FILE.replace("URL", airflow.url).replace("CA_FILE", str(folder / "ca.pem"))
        template = synthesise(text, folder / "out")
        account = Policies(template, simulate).account
        account.other_keys = {
            f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:keyed-AbC123": [KEYS["secret"]],
            template.arn("WorkflowsplainQueue"): [KEYS["previous"]],
            template.arn("WorkflowsplainDeadLetterQueue"): [KEYS["previous"]],
        }
        for name, value in boto_variables(mwaa).items():
            monkeypatch.setenv(name, value)
        create_on_moto(account)
        boto3.client("s3").create_bucket(Bucket="landing")
        login = json.dumps({"username": airflow.username, "password": airflow.password})
        for secret in ("airflow", "keyed"):
            boto3.client("secretsmanager").create_secret(Name=secret, SecretString=login)
        rehearsal = Rehearsal(template, account, airflow, monkeypatch)
        rehearsal.run()
    return account, rehearsal.needs


def single_statements(documents):
    """The same policy, with one action and one resource in each statement."""

    def listed(value):
        return value if isinstance(value, list) else [value]

    return [
        statement | {"Action": action, "Resource": resource}
        for document in documents
        for statement in document["Statement"]
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    ]


def spare_grants(account, role_arn, needs):
    statements = single_statements(account.documents_of(role_arn))
    for grant in statements:
        rest = [each for each in statements if each is not grant]
        without = [{"Version": "2012-10-17", "Statement": rest}]
        affected = (need for need in needs if need.action == grant["Action"])
        is_missed = any(account.decide(role_arn, need, without) != ALLOWED for need in affected)
        if grant["Effect"] == "Allow" and not is_missed:
            yield f"{role_arn.rpartition('/')[2][:-8]}: {grant['Action']} on {grant['Resource']}"


def test_every_call_is_allowed(rehearsed):
    assert set(denials(*rehearsed)) == set()


def test_without_any_one_grant_some_call_is_denied(rehearsed):
    """If a grant is named here, remove it, or have the rehearsal do the work that needs it."""
    account, needs = rehearsed
    roles = [each.properties["Role"] for each in account.all_of("Lambda::Function")]

    spare = [
        grant
        for role_arn in roles
        for grant in spare_grants(account, role_arn, [n for r, n in needs if r == role_arn])
    ]

    assert not spare, "\n".join(["No call needs these grants:", *spare])
