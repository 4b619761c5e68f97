import json
from pathlib import Path

import boto3
import pytest

from dagbell.config import load_config
from dagbell_cli.common.output import harmless


@pytest.fixture
def sqs(dagbell, mocked_aws):
    """A deployment named acme, as `init` describes it, beside one whose name starts alike."""
    dagbell("init", "--name", "acme")
    client = boto3.client("sqs")
    for name, workflow in (("acme", "orders"), ("acme-prod", "orders")):
        for suffix in ("", "-dlq"):
            tags = {"dagbell:name": name, "dagbell:workflow": workflow}
            client.create_queue(QueueName=f"{name}-{workflow}{suffix}", tags=tags)
    return client


def queued(sqs):
    messages = sqs.receive_message(QueueUrl="acme-orders", MaxNumberOfMessages=10)
    return [json.loads(each["Body"]) for each in messages.get("Messages", [])]


def test_init_asks_nothing_off_a_terminal_and_its_file_passes_check(dagbell):
    assert dagbell("init").exit_code == 0

    checked = dagbell("check", "--json")
    assert checked.exit_code == 0
    assert json.loads(checked.stdout)["workflows"][0]["queue"] == "dagbell-orders"
    assert json.loads(Path("cdk.json").read_text())["app"].endswith(" -m dagbell_cdk")


def test_init_gives_the_workflow_its_own_secret(dagbell):
    dagbell("init", "--name", "acme", "--workflow", "bills", "--url", 'https://a.example/"x')

    config = load_config(Path("dagbell.toml"))
    assert config.workflows["bills"].airflow.secret == "acme/bills/airflow"
    assert config.airflow.url == 'https://a.example/"x'


def test_init_overwrites_nothing(dagbell):
    Path("cdk.json").write_text('{"app": "mine"}')
    assert "starts another app" in dagbell("init").stderr
    written = Path("dagbell.toml").read_text()

    assert dagbell("init", "--name", "other").exit_code == 2
    assert Path("dagbell.toml").read_text() == written
    assert Path("cdk.json").read_text() == '{"app": "mine"}'


@pytest.mark.parametrize(("arguments", "code"), [(["--dry-run"], 0), (["--name", "a b"], 2)])
def test_init_writes_nothing_when_trying_or_refusing(dagbell, arguments, code):
    assert dagbell("init", *arguments).exit_code == code
    assert list(Path().iterdir()) == []


def test_check_exits_2_with_the_key(dagbell):
    Path("prod.toml").write_text('nam = "acme"')

    result = dagbell("check", "--config", "prod.toml")

    assert result.exit_code == 2
    assert "nam: is not a known key. Did you mean name?" in result.stderr


@pytest.mark.parametrize("where", [[], ["--name", "acme"]])
def test_publish_sends_one_event(dagbell, sqs, where):
    result = dagbell("publish", "orders", "ord_1", "007", "--event-id", "e1", *where)

    assert result.exit_code == 0
    assert queued(sqs) == [{"record_ids": ["ord_1", "007"], "event_id": "e1"}]


@pytest.mark.parametrize(
    ("arguments", "code", "sentence"),
    [
        (["order", "ord_1"], 2, "Did you mean orders?"),
        (["orders", "ord_1", "ann@example.com"], 2, "ID 2: A record ID looks like personal data"),
        (["orders", "ord_1", "--name", "nobody"], 1, "nobody-orders was not found in us-east-1"),
        (["orders", "ord_1", "--name", "a", "--config", "b"], 2, "not both"),
        (["orders", "ord_1", "--config", "missing.toml"], 2, "missing.toml does not exist"),
        (["orders", "ord_1", "--dry-run"], 0, "ord_1"),
    ],
)
def test_publish_sends_nothing_when_trying_or_refusing(dagbell, sqs, arguments, code, sentence):
    result = dagbell("publish", *arguments)

    assert (result.exit_code, queued(sqs)) == (code, [])
    assert sentence in result.output
    assert "ann@example.com" not in result.output


def test_credentials_for_another_account_are_refused(dagbell, sqs):
    path = Path("dagbell.toml")
    path.write_text("account = 999999999999\n" + path.read_text())

    result = dagbell("publish", "orders", "ord_1")

    assert (result.exit_code, queued(sqs)) == (2, [])
    assert "your credentials are for 123456789012" in result.stderr


@pytest.mark.parametrize("where", [[], ["--name", "acme"]])
def test_status_shows_depths_and_ringing_alarms(dagbell, sqs, where):
    for queue in ("acme-orders", "acme-orders", "acme-orders-dlq", "acme-prod-orders"):
        sqs.send_message(QueueUrl=queue, MessageBody="x")
    sqs.receive_message(QueueUrl="acme-orders")
    cloudwatch = boto3.client("cloudwatch")
    for alarm, state in (("dead-letters", "ALARM"), ("dag-paused", "OK")):
        name = f"acme/orders/{alarm}"
        cloudwatch.put_metric_alarm(
            AlarmName=name,
            AlarmDescription="Do this.",
            EvaluationPeriods=1,
            ComparisonOperator="GreaterThanThreshold",
        )
        cloudwatch.set_alarm_state(AlarmName=name, StateValue=state, StateReason="test")

    (orders,) = json.loads(dagbell("status", "--json", *where).stdout)["workflows"]
    assert (orders["workflow"], orders["alarms"]) == ("orders", {"dead-letters": "Do this."})
    assert (orders["ready"], orders["in_flight"], orders["dead_letters"]) == (1, 1, 1)
    assert "orders, dead-letters: Do this." in dagbell("status", *where).stdout


@pytest.mark.parametrize(
    ("unset", "code", "sentence"),
    [
        (["AWS_REGION", "AWS_DEFAULT_REGION"], 2, "No AWS region is set"),
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], 1, "No AWS credentials were found"),
    ],
)
def test_missing_aws_settings_are_a_sentence(dagbell, monkeypatch, unset, code, sentence):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    for name in unset:
        monkeypatch.delenv(name)

    result = dagbell("status", "--name", "acme")

    assert result.exit_code == code
    assert result.stderr.startswith(sentence)


def test_a_malformed_endpoint_is_a_sentence(dagbell, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:1")

    assert "Check AWS_ENDPOINT_URL" in dagbell("status", "--name", "acme").stderr


def test_text_cannot_steer_the_terminal():
    assert harmless("é\x1b[2J\u202e\n") == r"é\x1b[2J\u202e\n"
