"""A workflow's alarms. Each tells its topic when it starts and when it ends.

Most treat missing data as healthy, so that an idle workflow raises none. Those that can lose sight
of a fault keep their state instead.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_sns as sns
from constructs import Construct

from dagbell.contract.metrics import Metric
from dagbell_cdk.monitoring.nested_stack import nested_scope_of
from dagbell_cdk.monitoring.schedule import watches_in
from dagbell_cdk.monitoring.signals import PERIOD_MINUTES, Signals, filled

# A deferred message can go 15 minutes without emitting a metric. Looking back over 20 minutes keeps
# an alarm from flapping.
_PERIODS = 4
_LONGEST_SILENCE_MINUTES = _PERIODS * PERIOD_MINUTES
_SECONDS_TO_REPORT_AN_OUTAGE = 120
_MAX_METRICS = 10  # In one alarm.
_HOUR = 60
_DAY = 24 * _HOUR  # An alarm can look back further only with periods of an hour or more.
# Such an alarm needs all its periods, as AWS is unclear about "1 of 4" when three are missing.
KEEPS_STATE = {"treat_missing_data": cloudwatch.TreatMissingData.IGNORE}
RINGS_ON_SILENCE = {
    "comparison_operator": cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
    "threshold": 1,
    "treat_missing_data": cloudwatch.TreatMissingData.BREACHING,
}
# The first release had these in the outer stack. Their fixed names would clash if they moved.
_IN_THE_OUTER_STACK = {
    "dead-letters",
    "dead-letters-expiring",
    "waiting-too-long",
    "function-failing",
    "credentials-refused",
    "dag-paused",
    "source-failing",
}


@dataclass(frozen=True)
class Plan:
    kind: str
    metric: cloudwatch.IMetric
    advice: str
    options: Mapping[str, Any] = field(default_factory=dict)  # Those of cloudwatch.Alarm.


def add_alarm(
    scope: Construct, prefix: str, plan: Plan, topic: sns.ITopic | None
) -> cloudwatch.Alarm:
    """Unless told otherwise, it rings on any value above zero."""
    usual: dict[str, Any] = {
        "threshold": 0,
        "comparison_operator": cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
        "evaluation_periods": _PERIODS,
        "datapoints_to_alarm": 1,
        "treat_missing_data": cloudwatch.TreatMissingData.NOT_BREACHING,
    }
    alarm = cloudwatch.Alarm(
        scope,
        f"{plan.kind}-alarm",
        alarm_name=prefix + plan.kind,
        alarm_description=plan.advice,
        metric=plan.metric,
        **{**usual, **plan.options},
    )
    if topic:
        alarm.add_alarm_action(actions.SnsAction(topic))
        alarm.add_ok_action(actions.SnsAction(topic))
    return alarm


def add_alarms(
    scope: Construct, signals: Signals, topic: sns.ITopic | None
) -> dict[str, cloudwatch.Alarm]:
    """Returns them by name."""
    names, workflow = signals.names, signals.workflow
    waiting = _about_waiting(signals, has_stack_alarms=watches_in(scope) > 0)
    plans = [*_about_dead_letters(signals), waiting]
    if not names.is_sensor:
        plans += _about_the_function(signals)
    if workflow.mode == "trigger":
        plans += _about_airflow(signals)
    if workflow.gather:
        plans.append(_about_windows(signals, has_stack_alarms=watches_in(scope) > 0))
    plans += _about_producers(signals)
    alarms = {}
    for plan in plans:
        is_outer = plan.kind in _IN_THE_OUTER_STACK
        home = scope if is_outer else nested_scope_of(scope, names, workflow)
        alarms[names.alarm(plan.kind)] = add_alarm(home, names.alarm_prefix, plan, topic)
    return alarms


def throughout(periods: int) -> dict[str, Any]:
    return {"evaluation_periods": periods, "datapoints_to_alarm": periods}


def _about_dead_letters(signals: Signals) -> Iterator[Plan]:
    names = signals.names
    yield Plan(
        "dead-letters",
        signals.dead_letters(),
        f"Messages are in {names.dead_letter_queue}, and their runs have not started. Read "
        f"their reasons with `dagbell dlq list {names.workflow}`, fix the cause, then run "
        f"`dagbell dlq redrive {names.workflow}`.",
    )
    # SQS's age metric skips a message once it has been received three times, and each listing is a
    # receive. A listing also hides the letters for a moment, so each hour counts by its maximum.
    yield Plan(
        "dead-letters-expiring",
        signals.every(_HOUR).dead_letters(),
        f"{names.dead_letter_queue} has held messages for 7 days, and SQS can silently delete "
        f"them from the 9th. Read their ages with `dagbell dlq list {names.workflow}`, then "
        "redrive or delete them.",
        throughout(7 * 24),
    )


def _about_waiting(signals: Signals, *, has_stack_alarms: bool) -> Plan:
    names, workflow = signals.names, signals.workflow
    limit = workflow.alarm_after_minutes * 60
    waited = f"A message has waited over {workflow.alarm_after_minutes} minutes."
    if names.is_sensor:
        advice = "Read its sensor's log in Airflow, and check that a run is waiting for it."
        unread = signals.ages()["unread"]
        return Plan("waiting-too-long", unread, f"{waited} {advice}", {"threshold": limit})
    afterwards = (
        f"`dagbell doctor {names.workflow}` says how long {names.queue} keeps messages."
        if names.existing_queue
        else f"Messages are retried for {workflow.retry_hours:g} hours, then become dead letters."
    )
    signals = signals.every(_LONGEST_SILENCE_MINUTES)
    is_reporting = has_stack_alarms and workflow.has_watch
    metrics = signals.ages()
    if is_reporting and workflow.watch_minutes <= workflow.alarm_after_minutes:
        # The watch gives the age of messages that nothing reads, and zero for an empty queue.
        metrics, age, is_known = {"seen": metrics["seen"]}, "seen", "seen >= 0"
    else:
        # Neither age shows a retried message that nothing reads any more. A low age therefore
        # counts only while messages get through or none waits.
        age = filled("MAX", metrics)
        is_known = f"({age} > {limit} OR FILL(delivered,0) > 0 OR ready + held == 0)"
        metrics |= {"delivered": signals.delivered(), "ready": signals.visible()}
        metrics["held"] = signals.hidden()
    if is_reporting and workflow.mode == "trigger":
        metrics["down"] = signals.own(Metric.AIRFLOW_DOWN)
        is_known += " AND FILL(down,0) == 0"
        limit += _SECONDS_TO_REPORT_AN_OUTAGE
    return Plan(
        "waiting-too-long",
        signals.math(f"IF({is_known}, {age})", metrics, "oldest message"),
        f"{waited} Read why with `dagbell status {names.workflow}`, and fix the cause. "
        f"If it was paused, `dagbell resume` ends that. {afterwards}",
        # One period could hold only the last batch before a pause, which may be a young one.
        {"threshold": limit, "evaluation_periods": 1 + (age == "seen"), **KEEPS_STATE},
    )


def _about_the_function(signals: Signals) -> Iterator[Plan]:
    names, faults = signals.names, signals.faults()
    yield Plan(
        "function-failing",
        signals.math(filled("SUM", faults), faults, "faults"),
        f"The function {names.base} crashed, timed out, was throttled or could not write to "
        f"its own resources. Its messages are kept. Read the errors in {names.log_group}, and "
        "check the account's Lambda concurrency.",
    )
    # Messages are visible and unread while an earlier one of their FIFO group is deferred.
    least = _LONGEST_SILENCE_MINUTES if names.fifo else PERIOD_MINUTES
    minutes = min(max(signals.workflow.alarm_after_minutes, least), _DAY)
    polling = {
        "ready": signals.visible("Minimum"),
        "received": signals.of_queue("NumberOfMessagesReceived", "Sum"),
    }
    # Without FILL on `ready`, a period that SQS has not reported yet is missing, and not healthy.
    yield Plan(
        "not-polling",
        signals.math("IF(ready > 0, FILL(received,0) == 0, 0)", polling, "unread"),
        f"Messages wait in {names.queue}, and the function has got none for {minutes} minutes. "
        f"Run `dagbell status {names.workflow}`. If the workflow was paused, that says by whom and "
        "why, and `dagbell resume` ends it. Otherwise check the function's event source mapping.",
        throughout(math.ceil(minutes / PERIOD_MINUTES)),
    )


def _about_airflow(signals: Signals) -> Iterator[Plan]:
    key, workflow = signals.names.workflow, signals.workflow
    yield Plan(
        "credentials-refused",
        signals.every(max(signals.minutes, workflow.watch_minutes)).own(Metric.CREDENTIALS_REFUSED),
        "The function cannot sign in to Airflow, or may not start "
        f"{workflow.dag_id}. Fix the secret, or the Airflow user's permissions. Messages wait "
        "meanwhile, and no deployment is needed.",
    )
    if not signals.is_watched:
        return
    watched = signals.every(workflow.watch_minutes)
    yield Plan(
        "dag-paused",
        watched.own(Metric.DAG_PAUSED, "Maximum"),
        f"{workflow.dag_id} is paused, so its runs are queued and do not execute. Unpause it "
        "in Airflow when it is safe to. dagbell never does.",
        throughout(1) | KEEPS_STATE,
    )
    yield Plan(
        "runs-stuck",
        watched.own(Metric.STUCK_RUNS, "Maximum"),
        f"A run of {workflow.dag_id} has been queued for {workflow.alarm_after_minutes} minutes, "
        f"or has hung. Run `dagbell doctor {key}`, then check Airflow's scheduler, and whether "
        "running runs fill the DAG's max_active_runs.",
        throughout(2) | KEEPS_STATE,
    )
    if workflow.alarm_on_failed_runs:
        yield Plan(
            "runs-failing",
            watched.own(Metric.RUNS_FAILING, "Maximum"),
            f"Runs of {workflow.dag_id} have failed. Run `dagbell runs {key} --state failed`, "
            f"fix the cause, then run `dagbell replay {key} --failed --as NAME`.",
            throughout(1) | KEEPS_STATE,
        )


def _about_windows(signals: Signals, *, has_stack_alarms: bool) -> Plan:
    """It has one long period, because a wake-up must be visible for the whole of it."""
    names, limit = signals.names, signals.workflow.alarm_after_minutes
    whole = signals.every(min(max(limit, _LONGEST_SILENCE_MINUTES), _DAY))
    signs = {
        "overdue": whole.own(Metric.WINDOW_OVERDUE, "Maximum"),
        "unread": whole.visible("Minimum", names.wake_up_queue),
    }
    is_late = f"FILL(overdue,0) > {limit * 60}"
    if has_stack_alarms and signals.is_watched:  # An outage has an alarm of its own.
        signs["down"] = whole.own(Metric.AIRFLOW_DOWN)
        is_late = (
            f"(FILL(overdue,0) > {limit * 60 + _SECONDS_TO_REPORT_AN_OUTAGE} AND FILL(down,0) == 0)"
        )
    return Plan(
        "window-overdue",
        whole.math(f"{is_late} OR FILL(unread,0) > 0", signs, "overdue"),
        f"A window is over {limit} minutes past its time, and has no run. Run `dagbell windows "
        f"{names.workflow}` and `dagbell status {names.workflow}`. Look for an outage, a run that "
        "never ends, or a pause.",
        throughout(1),
    )


def _about_sources(signals: Signals) -> Plan:
    names, workflow, signs = signals.names, signals.workflow, [*signals.source_failures]
    if workflow.has_watch and not all(each.topic_arn for each in workflow.sources):
        signs = [*signs, signals.own(Metric.SOURCES_OFF)][-_MAX_METRICS:]
        signals = signals.every(max(signals.minutes, workflow.watch_minutes))
    failures = {f"source{n}": each for n, each in enumerate(signs)}
    return Plan(
        "source-failing",
        signals.math(filled("SUM", failures), failures, "undelivered"),
        f"A source is switched off, or could not deliver to {names.queue}. Run `dagbell doctor "
        f"{names.workflow}`, and check the policy of the queue's key. Then look for the events in "
        f"{names.dead_letter_queues[-1]}. Publish any others again, or use `dagbell catch-up`.",
    )


def _about_producers(signals: Signals) -> Iterator[Plan]:
    names = signals.names
    if signals.source_failures:
        yield _about_sources(signals)
    if signals.workflow.expect:
        yield Plan(
            "late",
            signals.every(signals.workflow.watch_minutes).own(Metric.MISSING, "Maximum"),
            f"An ID has not been read by its deadline. Run `dagbell expected {names.workflow}` to "
            "see which. Unless the workflow is paused, ask its producer.",
            throughout(1) | KEEPS_STATE,
        )
    if most := signals.workflow.max_events_per_hour:
        hourly = signals.every(_HOUR)
        # Only SQS counts what is not read yet, and only the function the events in a list.
        counts = {"sent": hourly.sent(), "events": hourly.own(Metric.EVENTS)}
        yield Plan(
            "too-many-events",
            hourly.math(filled("MAX", counts), counts, "events"),
            f"Over {most:,} events came in an hour, so a producer may be in a loop. Run `dagbell "
            f"pause {names.workflow}`, and shed the junk with `match` as the runbook says.",
            {"threshold": most, **throughout(1)},
        )
    if minutes := signals.workflow.expect_every_minutes:
        coarse = signals.every(PERIOD_MINUTES if minutes <= _DAY else _HOUR)
        # An event whose first receive ended in a crash is counted only when it is delivered.
        counts = {"events": coarse.own(Metric.EVENTS), "delivered": coarse.delivered()}
        counts["unread"] = coarse.visible("Minimum")  # A pause is not the producer's fault.
        yield Plan(
            "nothing-arrived",
            coarse.math(filled("SUM", counts), counts, "events"),
            f"No event has come for {minutes} minutes. Run `dagbell status {names.workflow}`. If "
            "events were ignored, try one against `match` with `dagbell try`. Otherwise check "
            "the producer.",
            RINGS_ON_SILENCE | throughout(math.ceil(minutes / coarse.minutes)),
        )
