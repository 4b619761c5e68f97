"""The checks. Each returns what it saw, or raises `CheckError`."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote_plus, unquote_plus

from botocore.exceptions import ClientError

from dagbell.contract.names import gateway_name
from dagbell.contract.tables import KEY
from dagbell.core.errors import error_code
from rig.errors import WaitTimeout
from rig.waiting import wait_until
from verify_aws.trial import WORKFLOW, Json, Trial, role_name

_KEY = "a b+c.csv"
_SECONDS_FOR_A_RUN = 120
# S3 can take five minutes to start sending events, and sends none for the uploads before that.
_UPLOADS = 4
# SQS can take 15 minutes to report the metrics of a queue that was idle.
_SECONDS_FOR_AN_ALARM = 1500


class CheckError(Exception):
    """AWS or dagbell did not do what the manual says."""


def doctor(trial: Trial) -> str:
    report, errors = trial.dagbell("doctor")
    if not report:
        raise CheckError(errors)
    checks = report["workflows"][0]["checks"]
    if failed := [each for each in checks if each["result"] == "failed"]:
        raise CheckError(" ".join(f"{each['finding']} {each['fix']}" for each in failed))
    return "The function can sign in to Airflow and may start the DAG."


def message(trial: Trial) -> str:
    _send(trial, trial.names.queue, "verify_message")
    return f"A message started the run {_run_of(trial, 'verify_message')}."


def alarm(trial: Trial) -> str:
    cloudwatch, name = trial.client("cloudwatch"), trial.names.alarm("dead-letters")
    _send(trial, trial.names.dead_letter_queue, "verify_alarm")

    def actions() -> list[Json]:
        """A new alarm also tells its topic that it is healthy, which proves nothing here."""
        (state,) = cloudwatch.describe_alarms(AlarmNames=[name])["MetricAlarms"]
        if state["StateValue"] != "ALARM":
            return []
        history = cloudwatch.describe_alarm_history(
            AlarmName=name, HistoryItemType="Action", StartDate=state["StateUpdatedTimestamp"]
        )
        return list(history["AlarmHistoryItems"])

    latest = wait_until(actions, what=f"{name} to ring", timeout=_SECONDS_FOR_AN_ALARM, interval=15)
    summary = latest[0]["HistorySummary"]
    if not summary.startswith("Successfully"):
        raise CheckError(f"{name} rang, but could not notify its topic: {summary}")
    return f"A dead letter rang {name}, which notified its topic."


def s3_key(trial: Trial) -> str:
    right, *wrong = (
        f"s3://{trial.bucket}/{key}" for key in (_KEY, quote_plus(_KEY), unquote_plus(_KEY))
    )

    def arrived() -> str | None:
        return next((each for each in (right, *wrong) if _steps(trial, each)), None)

    for _ in range(_UPLOADS):
        trial.client("s3").put_object(Bucket=trial.bucket, Key=_KEY, Body=b"")
        with suppress(WaitTimeout):
            seen = wait_until(arrived, what="the upload", timeout=_SECONDS_FOR_A_RUN, interval=2)
            if seen != right:
                raise CheckError(f"{right} arrived as {seen}.")
            return f'The key "{_KEY}" reached the run {_run_of(trial, right)} unchanged.'
    raise CheckError(
        f"None of {_UPLOADS} uploads reached the function with a known form of its key."
    )


def denials(trial: Trial) -> str:
    """The outsider's own policy allows each of these calls, so only a Deny can refuse them."""
    sqs, lambda_, dynamodb = (
        trial.client(each, "outsider") for each in ("sqs", "lambda", "dynamodb")
    )
    gateway, store = (
        gateway_name(trial.name),
        _resources(trial, "AWS::DynamoDB::Table", "Gateway")[0],
    )
    # These two and `get_queue_url` must work. Otherwise a refusal below would prove nothing.
    lambda_.get_function_configuration(FunctionName=gateway)
    dynamodb.describe_table(TableName=store)
    attempts: dict[str, Callable[[], object]] = {
        "invoke the gateway directly": partial(lambda_.invoke, FunctionName=gateway),
        "write a plan": partial(dynamodb.put_item, TableName=store, Item={KEY: {"S": "verify"}}),
    }
    for queue in (trial.names.queue, trial.names.dead_letter_queue):
        url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
        attempts |= {
            f"read {queue}": partial(sqs.receive_message, QueueUrl=url),
            f"change {queue}": partial(
                sqs.set_queue_attributes, QueueUrl=url, Attributes={"DelaySeconds": "0"}
            ),
            f"purge {queue}": partial(sqs.purge_queue, QueueUrl=url),
        }
    if allowed := [what for what, attempt in attempts.items() if not _is_denied(attempt)]:
        raise CheckError(f"A role with broad rights could {', '.join(allowed)}.")
    return f"A role with broad rights was refused all {len(attempts)} guarded calls."


def gateway_url(trial: Trial) -> str:
    listed, errors = trial.dagbell("dlq", "list", WORKFLOW, role="operator")
    if not listed:
        raise CheckError(f"An operator could not list dead letters: {errors}")
    trail, errors = trial.dagbell("audit", "--action", "look", role="operator")
    callers = {each["who"] for each in trail.get("records", [])}
    expected = f":{trial.account}:assumed-role/{role_name(trial.name, 'operator')}/operator"
    if not any(each.endswith(expected) for each in callers):
        raise CheckError(f"The audit trail names {sorted(callers)}, not the operator. {errors}")
    listed, errors = trial.dagbell("dlq", "list", WORKFLOW, role="outsider")
    if listed or "not an operator" not in errors:
        raise CheckError(f"The gateway did not itself turn an outsider away. {errors}")
    return "The URL admits an operator, the audit trail names them, and an outsider is refused."


def redrive(trial: Trial) -> str:
    letter = _send(trial, trial.names.dead_letter_queue, "verify_redrive")
    command = ("dlq", "redrive", WORKFLOW, "--message", letter, "--why", "A trial", "--yes")
    result, errors = trial.dagbell(*command, role="operator")
    if not result.get("complete"):
        raise CheckError(f"The dead letter was not redriven. {errors}")
    return f"A redriven dead letter started the run {_run_of(trial, 'verify_redrive')}."


def dashboards(trial: Trial) -> str:
    """CloudFormation hides CloudWatch's remarks on a dashboard, so store each one again."""
    cloudwatch, names = trial.client("cloudwatch"), _resources(trial, "AWS::CloudWatch::Dashboard")
    for name in names:
        body = cloudwatch.get_dashboard(DashboardName=name)["DashboardBody"]
        stored = cloudwatch.put_dashboard(DashboardName=name, DashboardBody=body)
        if remarks := stored.get("DashboardValidationMessages"):
            found = "; ".join(f"{each.get('DataPath')}: {each.get('Message')}" for each in remarks)
            raise CheckError(f"CloudWatch objects to {name}: {found}")
    return f"CloudWatch accepts {' and '.join(names)} without a remark."


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Trial], str]
    why_not_emulated: str | None = None


# The alarm takes minutes, which gives the bucket's events and the new policies time to take effect.
CHECKS = (
    Check("doctor", doctor),
    Check("message", message),
    Check("alarm", alarm, "The emulator has no SQS metrics."),
    Check("S3 key", s3_key),
    Check("Deny statements", denials, "The emulator does not enforce policies."),
    Check("gateway URL", gateway_url, "The emulator's URLs are not local and name no caller."),
    Check("redrive", redrive),
    Check("dashboards", dashboards, "The emulator accepts any dashboard."),
)


def _send(trial: Trial, queue: str, record_id: str) -> str:
    sqs = trial.client("sqs")
    url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
    body = json.dumps({"record_id": record_id})
    return str(sqs.send_message(QueueUrl=url, MessageBody=body)["MessageId"])


def _steps(trial: Trial, record_id: str) -> list[Json]:
    report, errors = trial.dagbell("trace", record_id)
    if not report:
        raise CheckError(errors)
    return list(report["steps"])


def _run_of(trial: Trial, record_id: str) -> str:
    def run_id() -> str | None:
        steps = _steps(trial, record_id)
        return next((each["run_id"] for each in steps if each["run_id"]), None)

    try:
        return wait_until(run_id, what="a run", timeout=_SECONDS_FOR_A_RUN, interval=2)
    except WaitTimeout:
        advice = {each["advice"] for each in _steps(trial, record_id) if each["advice"]}
        raise CheckError(" ".join([f"{record_id} started no run.", *advice])) from None


def _resources(trial: Trial, kind: str, logical_prefix: str = "") -> list[str]:
    found = trial.client("cloudformation").describe_stack_resources(StackName=trial.name)
    names = [
        each["PhysicalResourceId"]
        for each in found["StackResources"]
        if each["ResourceType"] == kind and each["LogicalResourceId"].startswith(logical_prefix)
    ]
    if not names:
        raise CheckError(f"The stack has no {kind}.")
    return names


def _is_denied(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except ClientError as error:
        if "AccessDenied" not in error_code(error):
            raise
        return True
    return False
