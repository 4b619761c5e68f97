"""`dagbell catch-up`: publishes the objects of a workflow's buckets that no run has dealt with."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Annotated

import typer

from dagbell import Publisher
from dagbell.config import WorkflowConfig
from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import CATCH_UP_PREFIX, Question
from dagbell.core.errors import ConfigError, DagbellError, PublishError
from dagbell.core.runs import ENDED, ListedRun
from dagbell_cli.common.asking import Function
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import resumable
from dagbell_cli.common.listing import listed_runs
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, WorkflowKey, Yes
from dagbell_cli.common.output import confirm, counted, say, show_json, warn, with_progress
from dagbell_cli.common.times import period, written
from dagbell_cli.common.windows import unfinished_windows
from dagbell_cli.publishing.catch_up_plan import FATES, CatchUpPlan
from dagbell_cli.publishing.objects import objects_of

_IDS_SHOWN = 10
_SECONDS_FOR_A_NOTIFICATION = 3  # To get from S3 to the queue, as a rule.
_LOOKS_AT_A_BUSY_QUEUE = 15
_SECONDS_THAT_RUNS_ARE_KEPT = 28 * 86_400  # The manual asks this of `airflow db clean`.
_REMEDY = "Run it again, with --beyond-history if it asks for that. Nothing will run twice."


def catch_up(
    workflow: WorkflowKey,
    *,
    since: Annotated[str | None, typer.Option(help="Only objects written since then.")] = None,
    until: Annotated[str | None, typer.Option(help="Only objects written before then.")] = None,
    beyond_history: Annotated[
        bool,
        typer.Option("--beyond-history", help="Also publish what is older than Airflow's history."),
    ] = False,
    config: ConfigPath = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Publish the objects of its buckets that a workflow has not dealt with. Shows a plan first."""
    start, end = period(since, until)
    deployment = Deployment.chosen(config, None)
    settings = _settings_of(deployment, workflow)
    function = Function.starting_runs(deployment, workflow)
    with closing(sqlite3.connect("")) as database:
        objects = objects_of(deployment.session.client("s3"), settings, start, end)
        plan = CatchUpPlan(database, with_progress(objects, "Listing objects"))
        # In the order in which an event passes through them, so that none is overlooked.
        obstacles = list(_queued_work(deployment, function.names, written_at=plan.period()[1]))
        for window in unfinished_windows(function):
            plan.note_window(window.record_ids)
        history_starts = _note_runs(plan, function, settings)
        if not beyond_history:
            plan.note_start_of_history(*history_starts)
        counts = plan.counts()
        count = counts["new"] + counts["changed"]
        _show(plan, settings, workflow, to_stderr=as_json)
        if counts["beyond_history"]:
            obstacles.append(_too_old(counts["beyond_history"], history_starts[0]))
        if obstacles and (count or counts["beyond_history"]):
            raise DagbellError("\n".join([*obstacles, "Nothing was published."]))
        if count and not dry_run:
            confirm("Publish?", yes=yes)
            _publish(plan, count, deployment, function.names)
            say(f"Published {counted(count, 'object')}.", to_stderr=as_json)
    if as_json:
        left_out = {"ignored": plan.ignored, "refused": plan.refused}
        show_json({"to_publish": count, "published": 0 if dry_run else count, **counts, **left_out})


def _settings_of(deployment: Deployment, workflow: str) -> WorkflowConfig:
    settings = deployment.settings_of(workflow)
    if not any(source.bucket for source in settings.sources):
        raise ConfigError(
            f"{workflow} has no bucket among its sources, so there is nothing to list. To run a "
            "list of IDs, use `dagbell reconcile` and `dagbell publish`."
        )
    return settings


def _queued_work(deployment: Deployment, names: WorkflowNames, written_at: float) -> Iterator[str]:
    """Nobody may look into the queues, so an object in one could not be told from a missed one."""
    age = max(time.time() - written_at, 0)
    time.sleep(max(_SECONDS_FOR_A_NOTIFICATION - age, 0))
    for _ in range(_LOOKS_AT_A_BUSY_QUEUE):
        if not (waiting := deployment.messages_in(names.queue)):
            break
        time.sleep(1)
    else:
        yield (
            f"The queue holds {counted(waiting, 'message')}, which may be for the same objects. "
            f"Try again once it is empty. `dagbell status {names.workflow}` says why they wait."
        )
    if dead := deployment.messages_in(*names.dead_letter_queues):
        yield (
            f"{counted(dead, 'dead letter')} may be for the same objects. Deal with what "
            f"`dagbell dlq list {names.workflow}` shows, and try again."
        )


def _note_runs(
    plan: CatchUpPlan, function: Function, settings: WorkflowConfig
) -> tuple[float, float]:
    """Returns the time and the logical date from which Airflow's history can be trusted."""
    # A run that ended before the first object was written can matter only by having its date.
    since = None if settings.logical_date else plan.period()[0] or time.time()
    first_time = first_date = math.inf
    # `airflow db clean` keeps a DAG's last scheduled run however old it is, so that proves nothing.
    last_scheduled = None

    def shows_history(run: ListedRun) -> bool:
        nonlocal last_scheduled
        if run.id.startswith("scheduled__"):
            last_scheduled = last_scheduled or run.id
        return run.id != last_scheduled

    for run in listed_runs(function, since=since, question=Question.HISTORY):
        if settings.logical_date:
            plan.note_run_of_date(run, skips=settings.if_date_taken == "skip")
        else:
            plan.note_run_of_ids(run)
        if shows_history(run):
            began = run.time if settings.logical_date else run.created_at or run.time
            first_time = min(first_time, began or math.inf)
            first_date = min(first_date, run.logical_date or math.inf)
    older = listed_runs(function, ENDED, until=since, question=Question.HISTORY)
    if since and any(map(shows_history, older)):
        return 0, 0
    if first_time == math.inf:
        return time.time() - _SECONDS_THAT_RUNS_ARE_KEPT, math.inf
    return first_time, first_date


def _too_old(count: int, history_starts: float) -> str:
    return (
        f"Airflow's history reaches back to {written(history_starts)}, and is younger than "
        f"{counted(count, 'object')}, whose runs may have been deleted. Give a later --since, or "
        "--beyond-history if you know that they never ran."
    )


def _show(plan: CatchUpPlan, settings: WorkflowConfig, workflow: str, *, to_stderr: bool) -> None:
    counts, first = plan.counts(), list(islice(plan.to_publish(), _IDS_SHOWN))
    parts = {
        **{FATES[fate]: count for fate, count in counts.items() if count},
        **{f"ignored as {reason}": count for reason, count in plan.ignored.items()},
        **{f"left out, as they would be refused as {r}": n for r, n in plan.refused.items()},
    }
    lines = [f"Found {counted(sum(parts.values()), 'object')}."]
    lines += (f"{count:>9,}  {words}" for words, count in parts.items())
    lines.append("The first to publish:" if first else "There is nothing to publish.")
    lines += (f"  {written(written_at)}  {record_id}" for record_id, written_at in first)
    if counts["failed"]:
        lines.append(f"For failed runs, use `dagbell replay {workflow} --failed --as NAME`.")
    say("\n".join(lines), to_stderr=to_stderr)
    if counts["changed"] and settings.if_date_taken == "reject":
        warn('A date that has run gives a dead letter. To run it, set if_date_taken = "rerun".')


def _publish(plan: CatchUpPlan, count: int, deployment: Deployment, names: WorkflowNames) -> None:
    """An event's identity is the object's ID and time, so an overlapping command repeats it."""
    events = ((each, f"{CATCH_UP_PREFIX}{int(at)}") for each, at in plan.to_publish())
    publisher = Publisher(deployment.queue_url(names.queue), client=deployment.sqs)
    with resumable(_REMEDY, PublishError):
        publisher.publish_many(with_progress(events, "Publishing", count), group=names.workflow)
