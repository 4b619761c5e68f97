import json
from pathlib import Path

import pytest

from dagbell.contract.metrics import OutboxMetric
from dagbell.contract.settings import load_settings
from dagbell.contract.shared_settings import RelaySettings
from simulation.cloudwatch.graphs import metrics_in
from tests.support.policies import ALLOWED, Policies
from tests.support.templates import MINIMAL, synthesise, with_nag

SPANNER = """
[spanner]
database = "projects/p/instances/i/databases/d"
workload_identity_provider = "projects/1/locations/global/workloadIdentityPools/pool/providers/acme"
database_roles = true
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return synthesise(MINIMAL + SPANNER, tmp_path_factory.mktemp("spanner"), with_nag)


def bundle(template, function):
    key = template.properties(function)["Code"]["S3Key"]
    return template.path.with_name(f"asset.{Path(key).stem}")


def test_the_relay_runs_every_minute_and_may_only_send(template, simulate):
    role, decide = template.arn("RelayFunctionRole"), Policies(template, simulate).decide
    queues = [template.arn(f"Workflowsorders{each}") for each in ("Queue", "DeadLetterQueue")]
    actions = ["sqs:SendMessage", "sqs:ReceiveMessage", "sqs:DeleteMessage"]

    assert [(a, q) for a in actions for q in queues if decide(role, a, q) == ALLOWED] == [
        ("sqs:SendMessage", queues[0])
    ]
    assert template.properties("RelaySchedule")["ScheduleExpression"] == "rate(1 minute)"


def test_the_roles_that_google_trusts_have_fixed_names(template):
    names = [
        template.properties(f"{each}FunctionRole")["RoleName"] for each in ("Relay", "Gateway")
    ]

    assert names == ["acme_relay_us-east-1", "acme_gateway_us-east-1"]


def test_only_the_bundles_that_talk_to_spanner_carry_its_client_for_lambdas_platform(template):
    for function in ("RelayFunction", "GatewayFunction"):
        folder = bundle(template, function)
        assert list(folder.glob("grpc/_cython/cygrpc.cpython-314-aarch64-*.so"))
        assert (folder / "dagbell/outbox/queries.sql").exists()
        assert sum(path.stat().st_size for path in folder.rglob("*")) < 250_000_000
    trigger = bundle(template, "WorkflowsordersTrigger")
    assert not [*trigger.glob("google"), *trigger.rglob("*.so"), *trigger.rglob("*.sql")]


def test_the_relay_reads_back_its_settings(template):
    settings = load_settings(RelaySettings, {}, bundle(template, "RelayFunction"))

    assert settings.location.database_role == "DagbellOutboxRelay"
    assert settings.routes["orders"].queue == "acme-orders"


def test_the_overview_shows_the_outbox_and_a_silent_relay_rings(template):
    widgets = json.loads(template.properties("Dashboard")["DashboardBody"])["widgets"]
    graphs = [each["properties"] for each in widgets if each["type"] == "metric"]
    lines = [(name, where) for graph in graphs for _, name, where, _ in metrics_in(graph)]
    alarms = {
        a["AlarmName"]: a
        for a in template.all_of("CloudWatch::Alarm")
        if "_outbox" in a["AlarmName"]
    }

    assert {name: where for name, where in lines if "Outbox" in name} == {
        each: {"Name": "acme"} for each in OutboxMetric
    }
    assert {name.rpartition("/")[2]: each["TreatMissingData"] for name, each in alarms.items()} == {
        "dead-rows": "notBreaching",
        "waiting-too-long": "notBreaching",
        "relay-silent": "breaching",
    }
    assert all(name in str(widgets[0]) for name in alarms)
