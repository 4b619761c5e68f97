"""`make verify-aws` on the emulator. Whatever happens, the account is left as it was found."""

import re
import signal
import subprocess
import sys

import pytest

import rig
from rig.tools import CHECKOUT

DAG = "contract_orders"
LISTINGS = [
    ("cloudformation", "describe_stacks", "Stacks[?StackStatus!='DELETE_COMPLETE'].StackName"),
    ("sqs", "list_queues", "QueueUrls"),
    ("dynamodb", "list_tables", "TableNames"),
    ("logs", "describe_log_groups", "logGroups[].logGroupName"),
    ("lambda", "list_functions", "Functions[].FunctionName"),
    ("iam", "list_roles", "Roles[].RoleName"),
    ("s3", "list_buckets", "Buckets[].Name"),
    ("sns", "list_topics", "Topics[].TopicArn"),
    ("events", "list_rules", "Rules[].Name"),
    ("cloudwatch", "describe_alarms", "MetricAlarms[].AlarmName"),
    ("cloudwatch", "list_dashboards", "DashboardEntries[].DashboardName"),
]


def holdings(aws):
    def names(service, operation, path, **options):
        return aws.client(service).get_paginator(operation).paginate(**options).search(path)

    assets = f"cdk-hnb659fds-assets-{aws.account}-{aws.region}"
    found = [name for listing in LISTINGS for name in names(*listing)]
    found += names("s3", "list_object_versions", "[Versions, DeleteMarkers][].Key", Bucket=assets)
    return [name for name in found if name]


@pytest.fixture
def traces(aws):
    """Gives the names of all that the account has gained since the test began."""
    before = holdings(aws)
    return lambda: [name for name in holdings(aws) if name not in before]


@pytest.fixture(scope="module")
def file(aws, airflow3, tmp_path_factory):
    rig.create_login(aws, airflow3, dag_id=DAG, secret="trial/airflow")
    path = tmp_path_factory.mktemp("verify") / "verify.toml"
    path.write_text(
        f'name = "acme"\nairflow = {{ url = "{airflow3.url}", secret = "trial/airflow" }}\n'
        f'workflows.harmless.dag_id = "{DAG}"\n'
    )
    return path


@pytest.fixture
def start(aws, file):
    started = []

    def start(answer, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "verify_aws", file, *arguments],
            env=aws.env | {"PYTHONPATH": str(CHECKOUT / "dev")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        process.stdin.write(f"{answer}\n")
        process.stdin.flush()
        return process

    yield start
    for process in started:
        process.kill()


def finish(process):
    output = process.communicate(timeout=600)[0]
    return process.returncode, output


def wait_for_queues(aws, process):
    sqs = aws.client("sqs")
    rig.wait_until(
        lambda: (
            sqs.list_queues(QueueNamePrefix="dagbell-verify").get("QueueUrls") or process.poll()
        ),
        what="the trial's queues",
        timeout=300,
    )


@pytest.mark.slow
def test_it_checks_what_it_can_names_what_it_skips_and_leaves_nothing(start, aws, airflow3, traces):
    code, output = finish(start(aws.account))

    assert code == 0, output
    assert re.findall(r"(?m)^  (\w+) +(.{16})", output) == [
        (result, name.ljust(16))
        for result, name in [
            ("passed", "doctor"),
            ("passed", "message"),
            ("passed", "window"),
            ("passed", "pack"),
            ("skipped", "alarm"),
            ("skipped", "math alarm"),
            ("skipped", "metric"),
            ("skipped", "schedule"),
            ("skipped", "looking"),
            ("passed", "S3 key"),
            ("skipped", "Deny statements"),
            ("skipped", "gateway URL"),
            ("passed", "redrive"),
            ("skipped", "dashboards"),
            ("passed", "pause"),
        ]
    ]
    upload = f"s3://{re.search(r'dagbell-verify-[0-9a-f]+', output)[0]}-landing/a b+c.csv"
    assert len(airflow3.runs_with(DAG, "verify_message", upload, "verify_redrive")) == 3
    assert traces() == []


@pytest.mark.parametrize("answer", ["", "yes"])
def test_it_states_the_account_and_makes_nothing_without_its_number(start, aws, answer):
    code, output = finish(start(answer))

    assert code == 2
    assert f"Account {aws.account} (emulated) in {aws.region}" in output
    assert "Deploying" not in output


@pytest.mark.slow
def test_ctrl_c_in_mid_deployment_leaves_nothing_even_if_pressed_again(start, aws, traces):
    process = start(aws.account)
    wait_for_queues(aws, process)

    process.send_signal(signal.SIGINT)
    assert any("Removing" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)

    assert finish(process)[0] == 130
    assert traces() == []


@pytest.mark.slow
def test_what_a_killed_trial_left_is_removed_by_its_name(start, aws, traces):
    process = start(aws.account)
    assert any("doctor" in line for line in process.stdout)
    process.kill()
    left = traces()
    assert len(left) > 15

    code, output = finish(start(aws.account, "--remove", left[0]))

    assert code == 0, output
    assert traces() == []
