"""Creates runs that have a logical date, of which Airflow allows one for each date.

Guarantee: with `if_date_taken = "rerun"`, the date's run executes again after each event, and a
redelivery reruns nothing. Clearing a run cannot be repeated safely, so the ledger comes first:

1. Once the date's run has ended, note its end time for the event. Only the first note counts.
2. Take the right to clear the run as it ended at that time, and clear it.
3. Whoever finds that the run has changed since the note takes it as cleared.
"""

import json
import math
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from dagbell.airflow.client import Airflow
from dagbell.airflow.dates import DateRange
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Ignore, Reject, RejectError
from dagbell.core.runs import Run, digest
from dagbell.trigger.common.outcomes import Duplicate, Ignored, Outcome, Started
from dagbell.trigger.delivery.packed.ledger import Ledger
from dagbell.trigger.delivery.starter import create_run

_SECONDS_TO_TRUST_RANGES = 30
# A request to clear that got no answer may still arrive, so another waits this long.
_SECONDS_BETWEEN_CLEARS = 900
_GIVEN_UP = "given-up"
_ENDED = {"success", "failed"}


class DatedRuns:
    """With a `ledger`, a taken date is rerun. Otherwise it is skipped or rejected."""

    def __init__(
        self, airflow: Airflow, ledger: Ledger | None, clock: Callable[[], float], *, skips: bool
    ) -> None:
        self._airflow = airflow
        self._ledger = ledger
        self._clock = clock
        self._skips = skips
        self._ranges: list[DateRange] = []
        self._ranges_read_at = -math.inf

    def create(self, run: Run) -> Outcome:
        date = run.shape.logical_date
        if date is None:
            return create_run(self._airflow, run)
        rerun = self._ledger and _Rerun(self._airflow, self._ledger, self._clock, run, date)
        if rerun and (outcome := rerun.resume()):
            return outcome
        if not self._has_tasks_on(date):
            if self._airflow.has_run(run.id):  # It was created before the DAG's dates changed.
                return Duplicate(run)
            raise RejectError(Reject.DATE_OUT_OF_RANGE)
        try:
            return create_run(self._airflow, run)
        except RejectError as error:
            if error.reason is not Reject.DATE_TAKEN or not (rerun or self._skips):
                raise
        return rerun.begin() if rerun else Ignored(Ignore.DATE_TAKEN)

    def _has_tasks_on(self, date: datetime) -> bool:
        if self._clock() - self._ranges_read_at >= _SECONDS_TO_TRUST_RANGES:
            self._ranges, self._ranges_read_at = self._airflow.date_ranges(), self._clock()
        return any(date in each for each in self._ranges)


class _Rerun:
    """One chunk's rerun. Its note and the right to clear are both claims in the ledger."""

    def __init__(
        self, airflow: Airflow, ledger: Ledger, clock: Callable[[], float], run: Run, date: datetime
    ) -> None:
        self._airflow = airflow
        self._ledger = ledger
        self._clock = clock
        self._run = run
        self._date = date
        # If logical_date is changed, a note about one date's run says nothing about another's.
        self._key = f"rerun#{run.id}#{date.isoformat()}"

    def resume(self) -> Outcome | None:
        """None if no earlier delivery began a rerun, or the run that it meant has been deleted."""
        claim = self._ledger.claims([self._key]).get(self._key)
        if claim is None:
            return None
        run_id, end_date = json.loads(claim.pack)
        if end_date is None:  # The rerun is known to have happened.
            return Duplicate(Run(run_id, self._run.record_ids))
        holder = self._airflow.run_at(self._date)
        if holder is None:
            return None
        if _ending_of(holder) == claim.pack:
            return self._clear(holder)
        self._note_done(holder, claim.pack)
        return Duplicate(Run(holder["dag_run_id"], self._run.record_ids))

    def begin(self) -> Outcome:
        holder = self._airflow.run_at(self._date)
        if holder is None:  # It was deleted a moment ago.
            raise DeferError(Defer.CONFLICT)
        if holder["state"] not in _ENDED:
            raise DeferError(Defer.DATE_BUSY)
        if not self._ledger.claim(_ending_of(holder), {self._key: None}):
            raise DeferError(Defer.DATE_BUSY, "BeingCleared")
        return self._clear(holder)

    def _clear(self, holder: Mapping[str, Any]) -> Outcome:
        ending, ours = _ending_of(holder), uuid.uuid4().hex
        right = f"clearing#{digest(ending)}"
        last = self._ledger.claims([right]).get(right)
        is_recent = last and self._clock() - last.made_at < _SECONDS_BETWEEN_CLEARS
        is_taken = last and is_recent and last.pack != _GIVEN_UP
        if is_taken or not self._ledger.claim(ours, {right: last.pack if last else None}):
            raise DeferError(Defer.DATE_BUSY, "BeingCleared")
        try:
            cleared = self._airflow.clear_run(holder["dag_run_id"])
        except DeferError as error:
            if error.reason is Defer.CANNOT_RERUN:  # That request cannot arrive later.
                self._ledger.claim(_GIVEN_UP, {right: ours})
            raise
        if _ending_of(cleared) == ending:
            self._ledger.claim(_GIVEN_UP, {right: ours})
            raise RejectError(Reject.DATE_TAKEN, "that run has no tasks to rerun, so delete it")
        self._note_done(holder, ending)
        return Started(Run(holder["dag_run_id"], self._run.record_ids))

    def _note_done(self, holder: Mapping[str, Any], noted: str) -> None:
        """Keep a repeat from starting a new run once the cleared one has been deleted."""
        with suppress(DeferError):
            self._ledger.claim(json.dumps([holder["dag_run_id"], None]), {self._key: noted})


def _ending_of(run: Mapping[str, Any]) -> str:
    """Text that changes when the run is cleared, and never changes back."""
    return json.dumps(
        [run["dag_run_id"], (run["state"] in _ENDED and run["end_date"]) or run["state"]]
    )
