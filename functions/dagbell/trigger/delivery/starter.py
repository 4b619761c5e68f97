"""Starts a batch's runs, and stops calling Airflow once it is down or its backlog is full."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from dagbell.airflow.client import Airflow
from dagbell.core.deferrals import Defer
from dagbell.core.reasons import RejectError
from dagbell.core.runs import Run
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Outcome, Rejected, Started, Verdict
from dagbell.trigger.delivery.back_pressure import GIVING_WAY, Backlog

CreateRun = Callable[[Run], Outcome]

# These failures may affect only one request. Any other would hit the next request too.
MAY_BE_ISOLATED = {
    Defer.SERVER_ERROR,
    Defer.REQUEST_REFUSED,
    Defer.REQUEST_BLOCKED,
    Defer.CONFLICT,
    Defer.CANNOT_RERUN,
    Defer.INTERNAL_ERROR,
}
# This many of them in a row count as an outage. Each message of an unpacked batch still gets a try.
_ISOLATED_FAILURES_IN_A_ROW = 10


def create_run(airflow: Airflow, run: Run) -> Outcome:
    return Started(run) if airflow.create_run(run) else Duplicate(run)


class RunStarter:
    """Lives for one batch. After an outage is seen, the other runs are deferred without a call."""

    def __init__(self, airflow: Airflow, backlog: Backlog, create: CreateRun) -> None:
        self._create = create
        self.airflow = airflow
        self.outage: Deferred | None = None
        self._backlog = backlog
        self._failures_in_a_row = 0
        self._takes_runs = False

    def wait_for_turn(self, sent_at: float) -> Deferred | None:
        """Returns None once a message of this age may start a run, or else why it may not."""
        if self.outage:
            return self.outage
        try:
            obstacle = self._backlog.wait_for_room(sent_at)
        except Exception as error:  # noqa: BLE001 (as in start)
            self._note(error, counts=False)
            return self.outage
        if obstacle is not GIVING_WAY:  # That one says nothing about the batch's older messages.
            self.outage = obstacle
        return obstacle

    def start(self, run: Run, *, can_be_divided: bool = False) -> Outcome:
        """The failure of a run that can be divided is not yet a sign of an outage."""
        try:
            outcome = self._create(run)
        except RejectError as error:
            outcome = Rejected(error.reason, error.detail)
        except Exception as error:  # noqa: BLE001 (one event's bug must not fail its batch)
            return self._note(error, counts=not can_be_divided)
        self._failures_in_a_row = 0
        if isinstance(outcome, Started):
            self._takes_runs = True
            self._backlog.note_new_run()
        return outcome

    def finish(self, verdicts: Sequence[Verdict]) -> None:
        """Note who still waits, and count the backlog if a run has started without a count."""
        self._backlog.oldest_first.note_waiting(verdicts)
        if not self.outage:
            with suppress(Exception):  # Failing here harms no message.
                self._backlog.catch_up()

    def _note(self, error: Exception, *, counts: bool) -> Deferred:
        deferred = Deferred.after(error)
        if deferred.reason is Defer.DATE_BUSY:  # Nothing has failed, and other dates are free.
            return deferred
        self._failures_in_a_row += counts
        if deferred.reason not in MAY_BE_ISOLATED:
            self.outage = deferred
        elif self._failures_in_a_row >= _ISOLATED_FAILURES_IN_A_ROW and not self._takes_runs:
            self.outage = replace(deferred, tried=False)
        return deferred
