"""`dagbell reconcile`: what became of each ID in a file, by the last run that had it."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import Question
from dagbell.core.errors import ConfigError
from dagbell.core.reasons import RejectError
from dagbell.core.runs import ListedRun
from dagbell.reading.shaping import Shaping
from dagbell_cli.common.asking import Function
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import unless_denied
from dagbell_cli.common.listing import listed_runs
from dagbell_cli.common.options import (
    AsJson,
    Column,
    ConfigPath,
    IdFile,
    Name,
    NoHeader,
    WholeLines,
    WorkflowKey,
)
from dagbell_cli.common.output import counted, say, show_json_lists, show_lines, warn, with_progress
from dagbell_cli.common.times import Since, period
from dagbell_cli.common.windows import unfinished_windows
from dagbell_cli.publishing.id_files.lines import Layout
from dagbell_cli.publishing.id_files.reader import read_ids
from dagbell_cli.publishing.preview import as_sources_send_them

_OUTCOMES = {
    "success": "succeeded",
    "failed": "failed",
    "queued": "under_way",
    "running": "under_way",
}
_ALL = ("succeeded", "failed", "under_way", "never_ran")
_MISSING = ("failed", "never_ran")


class _Tally:
    """The file's IDs, in a temporary database, as they may not fit in memory."""

    def __init__(
        self, database: sqlite3.Connection, record_ids: Iterable[str], shaping: Shaping
    ) -> None:
        self._database = database
        database.execute("CREATE TABLE ids (id UNIQUE, date, outcome DEFAULT 'never_ran', run_id)")
        rows = ((each, _date_of(each, shaping)) for each in record_ids)
        self.count = database.executemany(
            "INSERT OR IGNORE INTO ids (id, date) VALUES (?, ?)", rows
        ).rowcount
        database.execute("CREATE INDEX by_date ON ids (date) WHERE date IS NOT NULL")
        self._unknown = self.count

    def settle(self, runs: Iterable[ListedRun]) -> None:
        """The runs come newest first, so the first that has an ID, or has its date, decides."""
        for run in runs:
            self.note(run.record_ids, _OUTCOMES[run.state], run.id)
            self._unknown -= self._database.execute(
                "UPDATE ids SET outcome = ?, run_id = ? WHERE date = ? AND run_id IS NULL",
                (_OUTCOMES[run.state], run.id, run.logical_date),
            ).rowcount
            if not self._unknown:
                return

    def note(self, record_ids: Iterable[str], outcome: str, run_id: str) -> None:
        self._unknown -= self._database.executemany(
            "UPDATE ids SET outcome = ?, run_id = ? WHERE id = ? AND run_id IS NULL",
            ((outcome, run_id, each) for each in record_ids),
        ).rowcount

    def rows(self, outcomes: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        query = "SELECT id, outcome, coalesce(run_id, '') FROM ids ORDER BY rowid"
        return (row for row in self._database.execute(query) if row[1] in outcomes)

    def counts(self) -> dict[str, int]:
        found = self._database.execute("SELECT outcome, count(*) FROM ids GROUP BY outcome")
        return dict.fromkeys(_ALL, 0) | dict(found)


def _date_of(record_id: str, shaping: Shaping) -> float | None:
    with suppress(RejectError):  # Such an ID can have no run.
        if date := shaping.logical_date and shaping.shape_of(record_id).logical_date:
            return date.timestamp()
    return None


def reconcile(
    workflow: WorkflowKey,
    *,
    file: Annotated[Path, IdFile],
    column: Column = None,
    no_header: NoHeader = False,
    whole_lines: WholeLines = False,
    since: Since = None,
    missing: Annotated[
        bool, typer.Option("--missing", help="Print only the IDs that failed or never ran.")
    ] = False,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Say which of a file's IDs succeeded, failed, are under way or never ran."""
    layout = Layout(column, no_header, whole_lines)
    start, _ = period(since)
    deployment = Deployment.chosen(config, name)
    function = Function.starting_runs(deployment, workflow)
    settings = deployment.settings_of(workflow)
    rules = settings.reading_rules
    with closing(sqlite3.connect("")) as database:
        record_ids = read_ids(file, layout, rules.id_pattern, rules.screen)
        checked = with_progress(as_sources_send_them(record_ids, settings), "Checking")
        tally = _Tally(database, checked, settings.shaping)
        if not tally.count:
            raise ConfigError(f"{file} holds no IDs.")
        # Counted first, so that a message that becomes a run meanwhile is not overlooked.
        cautions = list(_cautions(deployment, function.names))
        for window in unfinished_windows(function):
            tally.note(window.record_ids, "under_way", window.name)
        question = Question.HISTORY if settings.logical_date else Question.RUNS
        tally.settle(listed_runs(function, since=start, question=question))
        _show(tally, missing=missing, as_json=as_json)
        counts = tally.counts()
    parts = ", ".join(f"{count:,} {key.replace('_', ' ')}" for key, count in counts.items())
    verdict = "" if any(counts[key] for key in _MISSING) else " Nothing is missing."
    say(f"{counted(tally.count, 'ID')}: {parts}.{verdict}", to_stderr=True)
    if counts["never_ran"] and since:
        warn("Runs that ended before --since were not read, and their IDs count as never run.")
    for caution in cautions if verdict == "" else ():
        warn(caution)


def _show(tally: _Tally, *, missing: bool, as_json: bool) -> None:
    rows = tally.rows(_MISSING if missing else _ALL)
    if as_json:
        show_json_lists(
            records=lambda: (
                {"id": record_id, "outcome": outcome, "run_id": run_id or None}
                for record_id, outcome, run_id in rows
            )
        )
    else:
        show_lines(row[:1] if missing else row for row in rows)


def _cautions(deployment: Deployment, names: WorkflowNames) -> Iterator[str]:
    """Where an ID that is in no run may be, so that publishing it again would run it twice."""
    with unless_denied("Missing IDs may be in the queue or in dead letters."):
        if waiting := deployment.messages_in(names.queue):
            yield f"The queue holds {counted(waiting, 'message')}, whose IDs have not run yet."
        if dead := deployment.messages_in(*names.dead_letter_queues):
            yield (
                f"Missing IDs may be in {counted(dead, 'dead letter')}: "
                f"see `dagbell dlq list {names.workflow} --ids`."
            )
