"""`dagbell status`: what is waiting and why, what has failed, and which alarms are ringing."""

from collections.abc import Iterator
from dataclasses import asdict

from dagbell.contract.names import outbox_alarm_prefix, stack_alarm_prefix
from dagbell.contract.questions import WATCH_ADVICE
from dagbell.core.deferrals import Defer
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, Name, OptionalWorkflow
from dagbell_cli.common.output import (
    counted,
    say,
    show_json,
    show_table,
    some_of,
    with_detail,
    with_progress,
)
from dagbell_cli.common.times import length_of
from dagbell_cli.inspection.survey import Survey, WorkflowStatus

_HEADINGS = (
    "Workflow",
    "Ready",
    "Deferred or in flight",
    "Dead letters",
    "Succeeded in 24h",
    "Failed in 24h",
    "Alarms",
)
_NOTABLE_WAIT_SECONDS = 300


def status(
    workflow: OptionalWorkflow = None,
    *,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show what waits in each workflow and why, its dead letters, failed runs and alarms."""
    deployment = Deployment.chosen(config, name)
    chosen = deployment.workflows(only=workflow)
    survey = Survey(deployment, chosen)
    statuses = list(with_progress(survey.statuses(), "Asking", len(chosen)))
    outbox = survey.alarms_under(outbox_alarm_prefix(deployment.name))
    shared = survey.alarms_under(stack_alarm_prefix(deployment.name))
    if as_json:
        alarms = {"outbox_alarms": outbox, "stack_alarms": shared}
        show_json({"name": deployment.name, "workflows": list(map(asdict, statuses)), **alarms})
        return
    show_table(_HEADINGS, map(_row, statuses))
    if any(each.runs and each.runs.get("is_from_the_watch") for each in statuses):
        say("Where no alarm rings, the watch counted the runs. `dagbell status KEY` asks Airflow.")
    for each in statuses:
        if remarks := [*_about_messages(each), *_about_runs(each), *_about_the_rest(each)]:
            say("")
        for text, colour in remarks:
            say(text, colour)
    for owner, ringing in {"The stack": shared, "The outbox": outbox}.items():
        for kind, advice in ringing.items():
            say(f"\n{owner}, {kind}: {advice}", "red")


def _row(status: WorkflowStatus) -> list[object]:
    absent = "?" if "runs" in status.unknown else "-"
    return [
        status.workflow + (" (paused)" if status.paused else ""),
        status.ready,
        status.in_flight,
        status.dead_letters,
        *(status.runs[key] if status.runs else absent for key in ("succeeded", "failed")),
        ", ".join(status.alarms) or "none",
    ]


def _about_messages(status: WorkflowStatus) -> Iterator[tuple[str, str | None]]:
    key = status.workflow
    if status.paused:
        yield f"{key} is {status.paused}\n  To go on, run `dagbell resume {key}`.", "yellow"
    elif status.is_polled is False:
        yield f"{key}: Lambda does not poll its queue. Run `dagbell resume {key}`.", "red"
    waits = [each for each in status.waiting if each.reason != Defer.PAUSED]
    for wait in waits:
        why = with_detail(wait.reason, wait.detail)
        age = length_of(wait.oldest_seconds)
        yield f"{key}: messages wait on {why}, the oldest for {age}.\n  {wait.advice}", "yellow"
    if status.oldest_seconds and not waits:
        yield f"{key}: the oldest message has waited {length_of(status.oldest_seconds)}.", None
    if status.dead_letters and not status.alarms:
        yield f"To see why messages failed, run `dagbell dlq list {key}`.", None


def _about_runs(status: WorkflowStatus) -> Iterator[tuple[str, str | None]]:
    key, runs = status.workflow, status.runs
    if not runs:
        return
    if runs["is_dag_paused"]:
        yield f"{key}: its DAG is paused in Airflow, so no run executes.", "red"
    if runs.get("longest_wait_seconds", 0) >= _NOTABLE_WAIT_SECONDS:
        queued, age = counted(runs["queued"], "queued run"), length_of(runs["longest_wait_seconds"])
        yield f"{key}: Airflow has {queued}, and the oldest has waited {age}.", "yellow"
    if running := runs.get("running"):  # A function of 0.2.0 tells none of these three.
        text = f"{key}: {counted(running, 'run')} running"
        hung = f", {runs['hung']:,} for too long. Run `dagbell doctor {key}`."
        yield (text + hung, "red") if runs["hung"] else (f"{text}.", None)
    if fault := runs.get("fault_of_the_watch"):
        yield f"{key}: {fault} {WATCH_ADVICE}", "red"
    if runs["failed"]:
        command = f"dagbell runs {key} --state failed --since 24h"
        yield f"{key}: {counted(runs['failed'], 'run')} failed. See `{command}`.", "red"


def _about_the_rest(status: WorkflowStatus) -> Iterator[tuple[str, str | None]]:
    key = status.workflow
    if (windows := status.windows) and windows["open"]:
        bound = "" if windows["is_complete"] else "at least "
        counts = f"{bound}{counted(windows['open'], 'open window')}, {windows['overdue']:,} overdue"
        colour = "yellow" if windows["overdue"] else None
        yield f"{key}: {counts}. See `dagbell windows {key}`.", colour
    if status.missing:
        yield (
            f"{key}: {some_of(status.missing)} missed a deadline. See `dagbell expected {key}`.",
            "red",
        )
    if status.ignored:
        yield f"{key}: ignored {counted(status.ignored, 'event')} in the last day.", None
    for kind, advice in status.alarms.items():
        yield f"{key}, {kind}: {advice}", "red"
    for what, why in status.unknown.items():
        yield f"{key}: its {what} could not be read. {why}", "yellow"
