"""The checks. Each returns what it saw, or raises `CheckError`."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import quote_plus, unquote_plus

from botocore.exceptions import ClientError

from dagbell.contract.metrics import NAMESPACE, Metric, dimensions
from dagbell.contract.names import WorkflowNames, gateway_name
from dagbell.contract.questions import LOOKING_ALIAS, Question, event_for
from dagbell.contract.tables import KEY
from dagbell.core.errors import error_code
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, Outgoing
from dagbell.sqs.queue import Queue
from rig.errors import WaitTimeout
from rig.waiting import wait_until
from verify_aws.lifetime import deploy_again
from verify_aws.trial import GATHERED, JOIN, PACKED, WORKFLOW, Json, Trial, role_name

_KEY = "a b+c.csv"
_SECONDS_FOR_A_RUN = 120
# S3 can take five minutes to start sending events, and sends none for the uploads before that.
_UPLOADS = 4
# SQS can take 15 minutes to report the metrics of a queue that was idle.
_SECONDS_FOR_AN_ALARM = 1500
_SECONDS_FOR_A_WATCH = 1200  # Until its login has worked, it tries only every 15 minutes.
_SECONDS_FOR_A_METRIC = 600


class CheckError(Exception):
    """AWS or dagbell did not do what the manual says."""


def doctor(trial: Trial) -> str:
    report, errors = trial.dagbell("doctor", WORKFLOW)
    if not report:
        raise CheckError(errors)
    checks = report["workflows"][0]["checks"]
    if failed := [each for each in checks if each["result"] == "failed"]:
        raise CheckError(" ".join(f"{each['finding']} {each['fix']}" for each in failed))
    return "The function can sign in to Airflow and may start the DAG."


def message(trial: Trial) -> str:
    _send(trial, trial.names.queue, "verify_message")
    return f"A message started the run {_run_of(trial, 'verify_message')}."


def window(trial: Trial) -> str:
    for record_id in JOIN:
        _send(trial, WorkflowNames(trial.name, GATHERED).queue, record_id)
    first, *others = {_run_of(trial, each, GATHERED) for each in JOIN}
    if others:
        raise CheckError("The two messages of one window started a run each.")
    return f"A window of two messages closed, and started the run {first}."


def pack(trial: Trial) -> str:
    record_ids = [f"verify_pack_{number}" for number in range(MAX_BATCH_ENTRIES)]
    queue = Queue.named(trial.client("sqs"), WorkflowNames(trial.name, PACKED).queue)
    if unsent := queue.send({each: Outgoing(each) for each in record_ids}):
        raise CheckError(f"SQS refused {', '.join(unsent)}.")
    runs = {_run_of(trial, each, PACKED) for each in record_ids}
    if len(runs) == len(record_ids):
        raise CheckError(f"{len(record_ids)} messages that were sent together shared no run.")
    return f"{len(record_ids)} messages all ran, in {len(runs)} of Airflow's runs."


def schedule(trial: Trial) -> str:
    """Nothing but the watch writes these lines, and nothing but the schedule starts it here."""
    pages = trial.client("logs").get_paginator("filter_log_events")
    pattern = f"?{Metric.DAG_PAUSED} ?watch_failed ?watch_not_allowed"

    def lines() -> list[str]:
        found = pages.paginate(logGroupName=trial.names.log_group, filterPattern=pattern)
        return list(found.search("events[].message"))

    seen = wait_until(lines, what="a watch", timeout=_SECONDS_FOR_A_WATCH, interval=15)
    if not any(Metric.DAG_PAUSED in line for line in seen):
        raise CheckError(f"The schedule fired, but the watch could not read Airflow: {seen[-1]}")
    return "The schedule started the watch, which read Airflow."


def metric(trial: Trial) -> str:
    cloudwatch, where = trial.client("cloudwatch"), dimensions(trial.name, WORKFLOW)

    def total() -> float:
        now = datetime.now(UTC)
        found = cloudwatch.get_metric_statistics(
            Namespace=NAMESPACE,
            MetricName=Metric.STARTED,
            Dimensions=[{"Name": name, "Value": value} for name, value in where.items()],
            StartTime=now - timedelta(days=1),
            EndTime=now,
            Period=300,
            Statistics=["Sum"],
        )
        return float(sum(each["Sum"] for each in found["Datapoints"]))

    started = wait_until(total, what="a metric", timeout=_SECONDS_FOR_A_METRIC, interval=15)
    return f"CloudWatch made the metric {Metric.STARTED} of the log, with a sum of {started:g}."


def looking(trial: Trial) -> str:
    """The outsider may invoke the alias, and not the function."""
    invoke, name = trial.client("lambda", "outsider").invoke, trial.names.base
    question = json.dumps(event_for(Question.WINDOWS))
    if "FunctionError" in invoke(FunctionName=f"{name}:{LOOKING_ALIAS}", Payload=question):
        raise CheckError("The alias did not answer a question.")
    if not _is_denied(partial(invoke, FunctionName=name, Payload=question)):
        raise CheckError("A role that may only look could invoke the function itself.")
    _have_a_batch_refused(trial)
    return "A role that may only look gets an answer, and can hand over no batch."


def math_alarm(trial: Trial) -> str:
    _have_a_batch_refused(trial)
    return f"An error of the function {_rung(trial, 'function-failing')}"


def alarm(trial: Trial) -> str:
    _send(trial, trial.names.dead_letter_queue, "verify_alarm")
    return f"A dead letter {_rung(trial, 'dead-letters')}"


def _have_a_batch_refused(trial: Trial) -> None:
    alias, batch = f"{trial.names.base}:{LOOKING_ALIAS}", json.dumps({"Records": []})
    if "FunctionError" not in trial.client("lambda").invoke(FunctionName=alias, Payload=batch):
        raise CheckError("The alias for looking took a batch.")


def _rung(trial: Trial, kind: str) -> str:
    cloudwatch, name = trial.client("cloudwatch"), trial.names.alarm(kind)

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
    return f"rang {name}, which notified its topic."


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


def pause(trial: Trial) -> str:
    """The deployment changes the mapping, the function, and the tags of the pause's queue."""

    def command(name: str) -> None:
        if (result := trial.run(name, WORKFLOW, "--why", "A trial", "--yes")).returncode:
            raise CheckError(result.stderr.strip())

    command("pause")
    deploy_again(trial, max_concurrency=3, tags={"dagbell-verify": "again"})
    _send(trial, trial.names.queue, "verify_pause")
    report, errors = trial.dagbell("status", WORKFLOW)
    if not report:
        raise CheckError(errors)
    if not report["workflows"][0]["paused"]:
        raise CheckError("A deployment removed the record of the pause.")
    if any(each["run_id"] for each in _steps(trial, "verify_pause")):
        raise CheckError("A message started a run during the pause.")
    command("resume")
    run_id = _run_of(trial, "verify_pause")
    return f"A pause outlasted a deployment, and its message then started the run {run_id}."


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Trial], str]
    why_not_emulated: str | None = None


# The alarm takes minutes, which gives the bucket's events and the new policies time to take effect.
CHECKS = (
    Check("doctor", doctor),
    Check("message", message),
    Check("window", window),
    Check("pack", pack),
    Check("alarm", alarm, "The emulator has no SQS metrics."),
    Check("math alarm", math_alarm, "The emulator has no metric math."),
    Check("metric", metric, "The emulator makes no metrics of log lines."),
    Check("schedule", schedule, "The emulator's schedules are turned off."),
    Check("looking", looking, "The emulator does not tell a function its alias."),
    Check("S3 key", s3_key),
    Check("Deny statements", denials, "The emulator does not enforce policies."),
    Check("gateway URL", gateway_url, "The emulator's URLs are not local and name no caller."),
    Check("redrive", redrive),
    Check("dashboards", dashboards, "The emulator accepts any dashboard."),
    Check("pause", pause),  # It comes last, as it can leave the workflow paused.
)


def _send(trial: Trial, queue: str, record_id: str) -> str:
    sqs = trial.client("sqs")
    url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
    body = json.dumps({"record_id": record_id})
    return str(sqs.send_message(QueueUrl=url, MessageBody=body)["MessageId"])


def _steps(trial: Trial, record_id: str, workflow: str = WORKFLOW) -> list[Json]:
    report, errors = trial.dagbell("trace", record_id, "--workflow", workflow)
    if not report:
        raise CheckError(errors)
    return list(report["steps"])


def _run_of(trial: Trial, record_id: str, workflow: str = WORKFLOW) -> str:
    def run_id() -> str | None:
        steps = _steps(trial, record_id, workflow)
        return next((each["run_id"] for each in steps if each["run_id"]), None)

    try:
        return wait_until(run_id, what="a run", timeout=_SECONDS_FOR_A_RUN, interval=2)
    except WaitTimeout:
        advice = {each["advice"] for each in _steps(trial, record_id, workflow) if each["advice"]}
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
