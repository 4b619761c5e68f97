"""What a replay will run again. It is kept in a temporary database, as it may not fit in memory."""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby

from dagbell.core.runs import ENDED, ListedRun

_NO_IDS: list[str | None] = [None]


class ReplayPlan:
    def __init__(
        self, database: sqlite3.Connection, runs: Iterable[ListedRun], *, by_date: bool
    ) -> None:
        self._database = database
        self.taken = 0  # How many IDs have been left out.
        database.execute("CREATE TABLE chosen (record_id, time, run_id, state, is_taken)")
        database.executemany(
            "INSERT INTO chosen VALUES (?, ?, ?, ?, 0)",
            (
                (each, run.time or 0, run.id, run.state)
                for run in runs
                # A scheduled run that dagbell has cleared has no record IDs.
                for each in run.record_ids or _NO_IDS * by_date
            ),
        )
        database.execute("CREATE INDEX by_record ON chosen (record_id, time)")

    def leave_out_ids_of(self, others: Iterable[ListedRun], *, in_whole_runs: bool) -> None:
        """Drop each ID that one of these runs has, if that run is under way or ended later.

        With `in_whole_runs`, a run loses all its IDs or none.
        """
        self._database.executemany(
            "UPDATE chosen SET is_taken = 1 WHERE record_id = ? AND (time, run_id) < (?, ?)",
            (
                (each, (run.time or 0) if run.state in ENDED else math.inf, run.id)
                for run in others
                for each in run.record_ids
            ),
        )
        self.taken += self._database.execute(
            "DELETE FROM chosen WHERE is_taken "
            "AND NOT (? AND run_id IN (SELECT run_id FROM chosen WHERE NOT is_taken))",
            [in_whole_runs],
        ).rowcount

    def totals(self) -> tuple[int, int]:
        """The numbers of runs and of distinct record IDs."""
        query = "SELECT count(DISTINCT run_id), count(DISTINCT record_id) FROM chosen"
        runs, record_ids = self._database.execute(query).fetchone()
        return runs, record_ids

    def period(self) -> tuple[float, float]:
        first, last = self._database.execute("SELECT min(time), max(time) FROM chosen").fetchone()
        return first, last

    def runs(self) -> Iterator[ListedRun]:
        """Oldest first, each with the IDs that are left to it."""
        query = "SELECT run_id, state, time, record_id FROM chosen ORDER BY time, run_id, rowid"
        for (run_id, state, time), rows in groupby(self._database.execute(query), lambda r: r[:3]):
            yield ListedRun(run_id, state, time, [row[3] for row in rows if row[3]])

    def record_ids(self) -> Iterator[str]:
        query = "SELECT record_id FROM chosen GROUP BY record_id ORDER BY min(time), min(rowid)"
        return (record_id for (record_id,) in self._database.execute(query))
