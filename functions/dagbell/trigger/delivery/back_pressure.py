"""Keeps Airflow's queue of runs short, without asking it before every run.

While a full backlog is draining, the function waits for room with its batch. Lambda then leaves the
other messages unread, which costs nothing and keeps their order. Messages are deferred only when
the backlog stands still, or when the invocation has to end.

The first run after a quiet spell starts without a fresh count of Airflow's backlog, if the last
count showed plenty of room. The function counts afterwards, so that the event does not wait for it.
"""

import math

from dagbell.airflow.client import Airflow, QueuedRuns
from dagbell.contract.metrics import Metric
from dagbell.core.deferrals import Defer
from dagbell.trigger.common.outcomes import Deferred
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.oldest_first import OldestFirst

TRUST_PER_SECOND_OF_ASKING = 10  # Questions must not take up all of a slow Airflow's time.

GIVING_WAY = Deferred(Defer.BACKLOG_FULL, "OlderMessagesFirst")
_STANDING_STILL = Deferred(Defer.BACKLOG_FULL)
_STILL_DRAINING = Deferred(Defer.BACKLOG_FULL, "Draining", retry_promptly=True)

_SECONDS_TO_TRUST_ROOM = 10
_SECONDS_TO_TRUST_FULL = 2
_SECONDS_TO_TRUST_UNKNOWN = 60
_SECONDS_TO_WAIT_FOR_MOVEMENT = 20
_SECONDS_TO_USE_ROOM = 3


class Backlog:
    def __init__(self, services: Services, airflow: Airflow) -> None:
        self.oldest_first = OldestFirst(services.notes, services.clock)
        self._airflow = airflow
        self._settings = services.settings
        self._telemetry = services.telemetry
        self._timing = services.timing
        self._deadline = services.deadline
        self._seen: QueuedRuns | None = None
        self._trusted_until = self._moved_at = -math.inf
        self._own_runs_since = 0
        self._owes_a_count = False

    def wait_for_room(self, sent_at: float) -> Deferred | None:
        """Returns None once a message that was sent at this time may start a run."""
        limit = self._settings.max_queued_runs
        while (queued := self._queued()) is not None:
            # Below half the limit anyone may go, so that Airflow never idles for a hidden message.
            if queued >= limit // 2 and self.oldest_first.must_give_way(sent_at):
                return GIVING_WAY
            if queued < limit:
                break
            if self._timing.clock() - self._moved_at >= _SECONDS_TO_WAIT_FOR_MOVEMENT:
                return _STANDING_STILL
            # With jitter, no function is always the last to see a free place.
            pause = _SECONDS_TO_TRUST_FULL * (1 + self._timing.jitter() / 2)
            if self._deadline.seconds_left < pause + _SECONDS_TO_USE_ROOM:
                return _STILL_DRAINING
            self._timing.sleep(pause)
        return None

    def note_new_run(self) -> None:
        self._own_runs_since += 1

    def catch_up(self) -> None:
        if self._owes_a_count:
            self._count()

    def _queued(self) -> int | None:
        if self._has_used_own_share():
            self._count()
        elif self._timing.clock() >= self._trusted_until:
            if self._may_count_later():
                self._owes_a_count = True
            else:
                self._count()
        return self._estimate()

    def _may_count_later(self) -> bool:
        """A pack gains nothing by that, as it has already waited for its batch to fill."""
        is_packed = self._settings.delivery == "packed"
        if self._owes_a_count or is_packed or (queued := self._estimate()) is None:
            return False
        return queued < self._settings.max_queued_runs // 2

    def _estimate(self) -> int | None:
        """About how many runs are queued, or None if the user may not read runs."""
        return self._seen.count + self._own_runs_since if self._seen else None

    def _has_used_own_share(self) -> bool:
        """The other functions fill the same room, so each takes a share and then counts again."""
        if not (self._seen and self._own_runs_since):
            return False
        room = self._settings.max_queued_runs - self._seen.count
        return self._own_runs_since >= room / self._settings.max_concurrency

    def _count(self) -> None:
        asked_at, before = self._timing.clock(), self._seen
        self._seen, self._own_runs_since = self._airflow.queued_runs(), 0
        self._owes_a_count = False
        now, dag_id = self._timing.clock(), self._settings.dag_id
        if self._seen is None:
            self._trusted_until = now + _SECONDS_TO_TRUST_UNKNOWN
            advice = f"max_queued_runs needs can_read on DAG:{dag_id} and DAG Run:{dag_id}."
            self._telemetry.warn("backlog_unknown", advice)
            return
        self._telemetry.sample(Metric.QUEUED_RUNS, self._seen.count)
        if self._seen != before:
            self._moved_at = now
        if self._seen.count >= self._settings.max_queued_runs:
            self._trusted_until = now + _SECONDS_TO_TRUST_FULL
        else:
            for_slowness = (now - asked_at) * TRUST_PER_SECOND_OF_ASKING
            self._trusted_until = now + max(_SECONDS_TO_TRUST_ROOM, for_slowness)
