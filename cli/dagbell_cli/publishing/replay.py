"""`dagbell replay`: runs the record IDs of earlier runs again, once for each name given to it."""

import math
import re
import sqlite3
from contextlib import closing
from itertools import islice
from typing import Annotated

import typer

from dagbell import Publisher
from dagbell.contract.questions import REPLAY_PREFIX, Question
from dagbell.core.errors import ConfigError, DagbellError, PublishError
from dagbell.core.runs import ENDED, digest
from dagbell.reading.screen import require_impersonal
from dagbell_cli.common.asking import Function, NoAnswerError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import resumable
from dagbell_cli.common.listing import listed_runs
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, Name, WorkflowKey, Yes
from dagbell_cli.common.output import confirm, counted, say, show_json, some_of, with_progress
from dagbell_cli.common.pauses import pause_of
from dagbell_cli.common.times import Since, Until, period, written
from dagbell_cli.publishing.replay_plan import ReplayPlan

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_RUNS_SHOWN = 10
_REMEDY = "Run the same command again, and nothing will run twice."


def replay(
    workflow: WorkflowKey,
    *,
    replay_name: Annotated[
        str, typer.Option("--as", help="A name for this replay. Under it, nothing runs twice.")
    ],
    failed: Annotated[
        bool, typer.Option("--failed", help="Only failed runs, less IDs that a later run has.")
    ] = False,
    since: Since = None,
    until: Until = None,
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Run the record IDs of earlier runs again. Shows a plan first."""
    if not _NAME.fullmatch(replay_name):
        raise ConfigError("--as must be 1 to 64 letters, digits, dots, hyphens and underscores.")
    require_impersonal(replay_name, "--as", ConfigError, is_prose=False)
    if not (failed or since):
        raise ConfigError("Say which runs to replay, with --failed or --since.")
    start, end = period(since, until)
    deployment = Deployment.chosen(config, name)
    function = Function.starting_runs(deployment, workflow)
    unit = function.ask(Question.REPLAY_UNIT)["unit"]
    with closing(sqlite3.connect("")) as database:
        chosen = listed_runs(function, ["failed"] if failed else ENDED, start, end)
        plan = ReplayPlan(database, chosen, by_date=unit == "date")
        if failed and plan.totals()[0]:
            later = listed_runs(function, since=plan.period()[0])
            plan.leave_out_ids_of(later, in_whole_runs=unit == "join")
        _show(plan, unit, to_stderr=as_json)
        runs, record_ids = plan.totals()
        done = 0
        if runs and not dry_run:
            if unit == "date" and (pause := pause_of(deployment, function.names)):
                raise DagbellError(f"A rerun cannot wait in the queue, and {workflow} is {pause}")
            confirm("Replay?", yes=yes)
            done = _carry_out(plan, unit, replay_name, deployment, function)
            say(_summary(done, runs, unit, workflow), to_stderr=as_json)
    if as_json:
        done_as = "rerun" if unit == "date" else "events"
        show_json({"runs": runs, "record_ids": record_ids, "left_out": plan.taken, done_as: done})


def _show(plan: ReplayPlan, unit: str, *, to_stderr: bool) -> None:
    runs, record_ids = plan.totals()
    lines = ["There is nothing to replay."]
    if runs:
        first, last = map(written, plan.period())
        verb = "rerun the dates of" if unit == "date" else "replay"
        what = f"{counted(runs, 'run')} with {counted(record_ids, 'record ID')}"
        lines = [
            f"This will {verb} {what}, which ended from {first} to {last}:",
            *(
                f"  {run.state:<7}  {run.id}  {some_of(run.record_ids)}"
                for run in islice(plan.runs(), _RUNS_SHOWN)
            ),
            *([f"  and {runs - _RUNS_SHOWN:,} more"] if runs > _RUNS_SHOWN else []),
        ]
    if plan.taken:
        lines.append(f"Left out, as later runs have taken over: {counted(plan.taken, 'ID')}.")
    for line in lines:
        say(line, to_stderr=to_stderr)


def _carry_out(
    plan: ReplayPlan, unit: str, name: str, deployment: Deployment, function: Function
) -> int:
    runs, record_ids = plan.totals()
    with resumable(_REMEDY, PublishError, NoAnswerError):
        if unit == "date":
            return _rerun_dates(plan, name, function)
        # An event's ID must not depend on which run had its records: a repeated command finds them
        # in the replay's own runs. Where runs mix events, only a single record stays the same.
        # A join's IDs must stay together, so runs that ended since its replay began are left out.
        began = function.ask(Question.REPLAY_START, name=name)["at"] if unit == "join" else math.inf
        groups = (run.record_ids for run in plan.runs() if (run.time or 0) <= began)
        if unit == "record":
            groups = ([each] for each in plan.record_ids())
        events = ((ids, f"{REPLAY_PREFIX}{name}/{digest(ids)[:16]}") for ids in groups)
        publisher = Publisher(deployment.queue_url(function.names.queue), client=deployment.sqs)
        total = record_ids if unit == "record" else runs
        return publisher.publish_many(with_progress(events, "Publishing", total))


def _rerun_dates(plan: ReplayPlan, name: str, function: Function) -> int:
    cleared = unsure = 0
    for run in with_progress(plan.runs(), "Rerunning", plan.totals()[0]):
        answer = function.ask(Question.RERUN, name=name, run_id=run.id, ended_at=run.time)
        cleared += answer["is_rerun"]
        unsure += answer.get("is_being_cleared", False)
    if unsure:
        raise DagbellError(
            f"Cleared {counted(cleared, 'run')}, and left {unsure:,} for which an earlier request "
            "to clear may still reach Airflow. Run the same command again in 15 minutes."
        )
    return cleared


def _summary(done: int, runs: int, unit: str, workflow: str) -> str:
    what = f"Published {counted(done, 'event')}."
    if unit == "date":
        what = f"Cleared {done:,} of {counted(runs, 'run')}."
    return (
        f"{what} Follow them with `dagbell runs {workflow} --since 1h`.\n"
        "What has been replayed under this name does not start again. For that, give a new --as."
    )
