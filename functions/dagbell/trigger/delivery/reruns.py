"""Clears a run so that it executes again, for `if_date_taken = "rerun"` and for `dagbell replay`.

Guarantee: the date's run executes again after each event, and a redelivery reruns nothing. A
request to clear cannot be repeated safely, so claims come first:

1. Once the date's run has ended, claim its ending for the event. Only the first such claim counts.
2. Claim the right to clear the run as it ended at that time, and clear it. A replay starts here.
3. Whoever finds that the run has changed since step 1 takes it as cleared.
"""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from dagbell.airflow.client import Airflow
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Reject, RejectError
from dagbell.core.runs import ENDED, Run, digest
from dagbell.trigger.common.outcomes import Duplicate, Outcome, Started
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.claims import read_claims, take_claims

AirflowRun = Mapping[str, Any]

# A request to clear that got no answer may still arrive, so another waits this long.
_SECONDS_BETWEEN_CLEARS = 900
_GIVEN_UP = "given-up"


class Reruns:
    def __init__(self, services: Services, airflow: Airflow) -> None:
        self._airflow = airflow
        # A workflow that only replays has no ledger, and keeps its claims beside its notes.
        ledger = services.settings.ledger_table
        self._table = services.table(ledger) if ledger else services.notes.table

    def begin(self, chunk: Run, date: datetime) -> Outcome:
        found = self._airflow.run_at(date)
        if found is None:  # It was deleted a moment ago.
            raise DeferError(Defer.CONFLICT)
        if found["state"] not in ENDED:
            raise DeferError(Defer.DATE_BUSY)
        if not take_claims(self._table, _ending_of(found), {_claim_of(chunk, date): None}):
            raise DeferError(Defer.DATE_BUSY, "BeingCleared")
        return self._rerun(found, chunk, date)

    def resume(self, chunk: Run, date: datetime) -> Outcome | None:
        """None if no earlier delivery began a rerun, or the run that it meant has been deleted."""
        name = _claim_of(chunk, date)
        claim = read_claims(self._table, [name]).get(name)
        if claim is None:
            return None
        run_id, end_date = json.loads(claim.holder)
        if end_date is None:  # The rerun is known to have happened.
            return Duplicate(Run(run_id, chunk.record_ids))
        found = self._airflow.run_at(date)
        if found is None:
            return None
        if _ending_of(found) == claim.holder:
            return self._rerun(found, chunk, date)
        self._note_done(found, name, claim.holder)
        return Duplicate(Run(found["dag_run_id"], chunk.record_ids))

    def clear_once(self, run: AirflowRun) -> bool:
        """Clear a run that has ended. Returns False if it has no tasks, and so stays as it was.

        Raises `DeferError` with `DATE_BUSY` while another request to clear it may be on its way.
        """
        table, ending, ours = self._table, _ending_of(run), uuid.uuid4().hex
        right = f"clearing#{digest(ending)}"
        last = read_claims(table, [right]).get(right)
        is_recent = last and table.clock() - last.made_at < _SECONDS_BETWEEN_CLEARS
        is_taken = last and is_recent and last.holder != _GIVEN_UP
        if is_taken or not take_claims(table, ours, {right: last.holder if last else None}):
            raise DeferError(Defer.DATE_BUSY, "BeingCleared")
        try:
            is_cleared = _ending_of(self._airflow.clear_run(run["dag_run_id"])) != ending
        except DeferError as error:
            if error.reason is Defer.CANNOT_RERUN:  # That request cannot arrive later.
                take_claims(table, _GIVEN_UP, {right: ours})
            raise
        if not is_cleared:
            take_claims(table, _GIVEN_UP, {right: ours})
        return is_cleared

    def _rerun(self, run: AirflowRun, chunk: Run, date: datetime) -> Outcome:
        if not self.clear_once(run):
            raise RejectError(Reject.DATE_TAKEN, "that run has no tasks to rerun, so delete it")
        self._note_done(run, _claim_of(chunk, date), _ending_of(run))
        return Started(Run(run["dag_run_id"], chunk.record_ids))

    def _note_done(self, run: AirflowRun, claim: str, ending: str) -> None:
        """Keep a repeat from starting a new run once the cleared one has been deleted."""
        with suppress(DeferError):
            take_claims(self._table, json.dumps([run["dag_run_id"], None]), {claim: ending})


def _claim_of(chunk: Run, date: datetime) -> str:
    """It has the date, because a changed `logical_date` can give the same chunk another."""
    return f"rerun#{chunk.id}#{date.isoformat()}"


def _ending_of(run: AirflowRun) -> str:
    """Text that changes when the run is cleared, and never changes back."""
    return json.dumps(
        [run["dag_run_id"], (run["state"] in ENDED and run["end_date"]) or run["state"]]
    )
