"""The parts of `make verify-aws` that the emulator skips, against botocore's stubs.

The stubs check each request and reply against AWS's models. They do not show what AWS would answer.
"""

import signal
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from subprocess import CompletedProcess

import boto3
import pytest
from botocore.stub import Stubber

from dagbell.config import parse_config
from dagbell.core.errors import ConfigError
from rig.errors import CommandFailed
from verify_aws import __main__ as command
from verify_aws import checks
from verify_aws.lifetime import remove
from verify_aws.trial import Trial

NAME = "dagbell-verify-0123abcd"
OPERATOR = f"arn:aws:sts::111122223333:assumed-role/{NAME}-operator/operator"
FILE = {
    "name": "acme",
    "airflow": {"url": "https://airflow.example.com", "secret": "acme/airflow"},
    "alarms": {"emails": ["on-call@example.com"]},
    "tags": {"team": "data"},
    "workflows": {"harmless": {"dag_id": "noop", "fifo": True}},
}


@dataclass(frozen=True)
class StubbedTrial(Trial):
    stubs: dict = field(default_factory=dict)
    printed: list = field(default_factory=list)  # What each `dagbell` command gives, in turn.

    def stub(self, service):
        if service not in self.stubs:
            self.stubs[service] = Stubber(self.session.client(service))
            self.stubs[service].activate()
        return self.stubs[service]

    def client(self, service, role=None):
        return self.stub(service).client

    def run(self, *arguments, role=None):
        return CompletedProcess(arguments, 0)

    def dagbell(self, *arguments, role=None):
        return self.printed.pop(0)


@pytest.fixture
def trial(mocked_aws):
    return StubbedTrial(NAME, boto3.Session(), "arn:aws:iam::111122223333:user/ann", False)


def stack_holds(trial, kind, **physical_ids):
    usual = {
        "ResourceType": kind,
        "Timestamp": datetime.now(UTC),
        "ResourceStatus": "CREATE_COMPLETE",
    }
    resources = [
        usual | {"LogicalResourceId": logical, "PhysicalResourceId": physical}
        for logical, physical in physical_ids.items()
    ]
    trial.stub("cloudformation").add_response(
        "describe_stack_resources", {"StackResources": resources}
    )


def test_the_trial_takes_the_airflow_but_not_the_name_or_the_people_to_page(trial):
    config = parse_config(trial.configuration(parse_config(FILE)))

    assert (config.name, config.alarms.emails, config.tags) == (NAME, [], FILE["tags"])
    assert config.airflow_of("check").url == FILE["airflow"]["url"]
    assert config.operators.roles == [f"arn:aws:iam::111122223333:role/{NAME}-operator"]


def test_a_file_of_several_workflows_is_refused(trial):
    several = FILE | {"workflows": {"a": {"dag_id": "a"}, "b": {"dag_id": "b"}}}

    with pytest.raises(ConfigError, match="exactly one workflow"):
        trial.configuration(parse_config(several))


@pytest.mark.parametrize("name", ["acme", "dagbell-verify-", "", f"{NAME}-prod"])
def test_only_a_trials_name_can_be_removed(trial, name):
    with pytest.raises(ConfigError, match="only the name of a trial"):
        Trial.of(trial.session, name)


def expect_attempts(trial, *, last):
    stack_holds(trial, "AWS::DynamoDB::Table", DagbellNotes="notes", GatewayStore="store")
    trial.stub("lambda").add_response("get_function_configuration", {})
    trial.stub("lambda").add_client_error("invoke", "AccessDeniedException")
    trial.stub("dynamodb").add_response("describe_table", {}, {"TableName": "store"})
    trial.stub("dynamodb").add_client_error("put_item", "AccessDeniedException")
    sqs = trial.stub("sqs")
    for _ in range(2):
        sqs.add_response("get_queue_url", {"QueueUrl": "url"})
    for call in (["receive_message", "set_queue_attributes", "purge_queue"] * 2)[:-1]:
        sqs.add_client_error(call, "AccessDenied")
    sqs.add_client_error("purge_queue", last) if last else sqs.add_response("purge_queue", {})


def test_denials_pass_when_every_call_is_denied(trial):
    expect_attempts(trial, last="AccessDenied")

    assert "all 8" in checks.denials(trial)


def test_denials_name_the_call_that_was_allowed(trial):
    expect_attempts(trial, last=None)

    with pytest.raises(checks.CheckError, match=f"could purge {NAME}-check-dlq."):
        checks.denials(trial)


def test_another_error_is_no_denial(trial, capsys):
    expect_attempts(trial, last="RequestThrottled")

    assert command._report(checks.Check("Deny", checks.denials), trial) == "failed"  # noqa: SLF001
    assert "RequestThrottled" in capsys.readouterr().out


def expect_message(trial):
    trial.stub("sqs").add_response("get_queue_url", {"QueueUrl": "url"})
    trial.stub("sqs").add_response("send_message", {"MessageId": "m"})


def ring(trial, summary, check=checks.alarm, kind="dead-letters"):
    expect_message(trial)
    rang = datetime(2030, 1, 7, tzinfo=UTC)
    trial.stub("cloudwatch").add_response(
        "describe_alarms",
        {"MetricAlarms": [{"StateValue": "ALARM", "StateUpdatedTimestamp": rang}]},
    )
    trial.stub("cloudwatch").add_response(
        "describe_alarm_history",
        {"AlarmHistoryItems": [{"HistorySummary": summary}]},
        {"AlarmName": f"{NAME}/check/{kind}", "HistoryItemType": "Action", "StartDate": rang},
    )
    return check(trial)


def test_an_alarm_passes_only_if_it_reached_its_topic(trial):
    assert "notified" in ring(trial, "Successfully executed action arn:aws:sns:topic")
    with pytest.raises(checks.CheckError, match="could not notify"):
        ring(trial, "Failed to execute action arn:aws:sns:topic")


def test_the_metric_math_alarm_is_rung_by_an_error_of_the_function(trial):
    trial.stub("lambda").add_response("invoke", {"FunctionError": "Unhandled"})

    assert "notified" in ring(trial, "Successfully", checks.math_alarm, "function-failing")


def test_looking_fails_if_the_alias_takes_a_batch(trial):
    for last in ({"FunctionError": "Unhandled"}, {}):
        trial.stub("lambda").add_response("invoke", {})
        trial.stub("lambda").add_client_error("invoke", "AccessDeniedException")
        trial.stub("lambda").add_response("invoke", last)

    assert "no batch" in checks.looking(trial)
    with pytest.raises(checks.CheckError, match="took a batch"):
        checks.looking(trial)


def test_the_schedule_passes_only_if_its_watch_read_airflow(trial):
    for line in ('{"DagPaused": [0]}', '{"message": "watch_not_allowed"}'):
        trial.stub("logs").add_response("filter_log_events", {"events": [{"message": line}]})

    assert "read Airflow" in checks.schedule(trial)
    with pytest.raises(checks.CheckError, match="watch_not_allowed"):
        checks.schedule(trial)


def test_a_metric_is_waited_for(trial, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    for points in ([], [{"Sum": 2.0}]):
        trial.stub("cloudwatch").add_response("get_metric_statistics", {"Datapoints": points})

    assert "a sum of 2" in checks.metric(trial)


def ran_as(run_id):
    return {"steps": [{"run_id": run_id}]}, ""


def test_a_window_whose_messages_ran_apart_fails(trial):
    for run_id in ("first", "second"):
        expect_message(trial)
        trial.printed.append(ran_as(run_id))

    with pytest.raises(checks.CheckError, match="a run each"):
        checks.window(trial)


def test_a_pack_whose_messages_ran_apart_fails(trial):
    sent = [{"Id": str(n), "MessageId": "m", "MD5OfMessageBody": "x"} for n in range(10)]
    trial.stub("sqs").add_response("get_queue_url", {"QueueUrl": "url"})
    trial.stub("sqs").add_response("send_message_batch", {"Successful": sent, "Failed": []})
    trial.printed.extend(ran_as(f"run_{n}") for n in range(10))

    with pytest.raises(checks.CheckError, match="shared no run"):
        checks.pack(trial)


@pytest.mark.parametrize(
    ("paused", "complaint"), [(None, "removed the record"), ({"why": "x"}, "during the pause")]
)
def test_a_pause_that_a_deployment_ends_fails(trial, monkeypatch, paused, complaint):
    monkeypatch.setattr(checks, "deploy_again", lambda *_, **__: None)
    expect_message(trial)
    trial.printed.extend([({"workflows": [{"paused": paused}]}, ""), ran_as("run")])

    with pytest.raises(checks.CheckError, match=complaint):
        checks.pause(trial)


def test_a_remark_on_any_dashboard_fails(trial):
    stack_holds(trial, "AWS::CloudWatch::Dashboard", Overview="first", Workflow="second")
    for remarks in ([], [{"DataPath": "/widgets/2", "Message": "Unknown property"}]):
        trial.stub("cloudwatch").add_response("get_dashboard", {"DashboardBody": "{}"})
        trial.stub("cloudwatch").add_response(
            "put_dashboard", {"DashboardValidationMessages": remarks}
        )

    with pytest.raises(checks.CheckError, match="second: /widgets/2: Unknown property"):
        checks.dashboards(trial)


@pytest.mark.parametrize(
    ("who", "outsider", "complaint"),
    [
        ("arn:aws:iam::111122223333:user/ann", None, "not the operator"),
        (OPERATOR, ({"count": 0}, ""), "outsider"),
        (OPERATOR, ({}, "The gateway's URL answered 403."), "outsider"),
    ],
)
def test_the_gateway_must_itself_know_its_caller(trial, who, outsider, complaint):
    trial.printed.extend([({"count": 0}, ""), ({"records": [{"who": who}]}, ""), outsider])

    with pytest.raises(checks.CheckError, match=complaint):
        checks.gateway_url(trial)


def test_removal_goes_on_after_a_refusal_and_names_what_is_left(trial):
    trial.stub("s3").add_client_error("list_object_versions", "NoSuchBucket")
    for operation in ("describe_stacks", "delete_stack"):
        trial.stub("cloudformation").add_client_error(operation, "AccessDenied")
    trial.stub("logs").add_response("describe_log_groups", {"logGroups": []})

    assert remove(trial) == [f"the stack {NAME} (AccessDenied)"]
    trial.stub("logs").assert_no_pending_responses()


@pytest.mark.parametrize("error", [CommandFailed("cdk failed"), KeyError("a bug")])
def test_any_failure_is_followed_by_the_removal(trial, monkeypatch, error):
    def fail(*_):
        raise error

    removed = []
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(command, "deploy", fail)
    monkeypatch.setattr(command, "remove", removed.append)

    with suppress(KeyError):
        assert command._verify(trial, {}) == 1  # noqa: SLF001
    assert removed == [trial]
