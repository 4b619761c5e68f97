"""Starts a batch's runs, and stops calling Airflow once it is down or its backlog is full."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from dagbell.airflow.client import Airflow
from dagbell.core.deferrals import Defer
from dagbell.core.reasons import RejectError
from dagbell.core.runs import Run
from dagbell.trigger.backlog import Backlog
from dagbell.trigger.outcomes import Deferred, Duplicate, Outcome, Rejected, Started

T = TypeVar("T")

# These failures may affect only one request. Any other would hit the next request too.
_MAY_BE_ISOLATED = {Defer.SERVER_ERROR, Defer.REQUEST_REFUSED, Defer.CONFLICT, Defer.INTERNAL_ERROR}
_ISOLATED_FAILURES_IN_A_ROW = 3


class RunStarter:
    def __init__(self, airflow: Airflow, backlog: Backlog) -> None:
        self._airflow = airflow
        self._backlog = backlog
        self._failures_in_a_row = 0
        self._has_tried = False
        self.outage: Deferred | None = None

    @property
    def is_airflow_answering(self) -> bool:
        return self.outage.reason is Defer.BACKLOG_FULL if self.outage else self._has_tried

    def is_ready(self) -> bool:
        """Whether runs can be started now. If not, `outage` says why."""
        if self._ask(self._backlog.is_full, unknown=False):
            self.outage = Deferred(Defer.BACKLOG_FULL)
        return not self.outage

    def start(self, run: Run) -> Outcome:
        self.is_ready()
        if self.outage:
            return self.outage
        self._has_tried = True
        try:
            created = self._airflow.create_run(run)
        except RejectError as error:
            return Rejected(error.reason)
        except Exception as error:  # noqa: BLE001 (one event's bug must not fail its batch)
            return self._note(error)
        self._failures_in_a_row = 0
        if not created:
            return Duplicate(run)
        self._backlog.note_new_run()
        return Started(run)

    def is_known_absent(self, run: Run) -> bool:
        return self._ask(lambda: self._airflow.has_run(run.id) is False, unknown=False)

    def count_existing(self, runs: Sequence[Run]) -> int:
        """How many of an event's runs exist. They are created in order, so this can bisect."""

        def search() -> int:
            return bisect_left(runs, x=True, key=lambda run: not self._airflow.has_run(run.id))

        return self._ask(search, unknown=0)

    def _ask(self, question: Callable[[], T], *, unknown: T) -> T:
        if self.outage:
            return unknown
        try:
            return question()
        except Exception as error:  # noqa: BLE001 (as in start)
            self._note(error)
            return unknown

    def _note(self, error: Exception) -> Deferred:
        deferred = Deferred.after(error)
        self._failures_in_a_row += 1
        if deferred.reason not in _MAY_BE_ISOLATED:
            self.outage = deferred
        elif self._failures_in_a_row >= _ISOLATED_FAILURES_IN_A_ROW:
            self.outage = replace(deferred, tried=False)
        return deferred
