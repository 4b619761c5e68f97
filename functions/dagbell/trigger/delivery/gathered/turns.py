"""`one_at_a_time`: a window asks for its run only while it has its key's turn.

The turn passes on once the last holder's run has ended, or once that holder has no run and no
request of its can still arrive. Windows take it in order, but one that Airflow keeps failing steps
aside, and then tries again whenever the key is free.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from dagbell.airflow.client import Airflow
from dagbell.airflow.transport import SECONDS_FOR_LATE_REQUESTS, is_unanswered
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import ENDED, digest
from dagbell.sqs.backoff import MAX_DELAY_SECONDS, delay_seconds
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Outcome, Started
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.window import State, Turn, Window
from dagbell.trigger.delivery.starter import MAY_BE_ISOLATED

Change = Callable[[Callable[[Window], Window]], None]

_EARLIER_WINDOW = "EarlierWindow"
_LONGEST_WAIT_AT_THE_FRONT = 60
_SECONDS_TO_GIVE_WAY = 2 * _LONGEST_WAIT_AT_THE_FRONT
_SECONDS_BEFORE_STEPPING_ASIDE = 300  # A passing failure should not change the windows' order.
_SECONDS_ASIDE_IF_UNANSWERED = 3600  # Each such request holds the key for a quarter of that.


class Line:
    """One window's view of its key's line. `change` stores a change to that window."""

    def __init__(
        self,
        services: Services,
        ledger: WindowLedger,
        airflow: Airflow,
        window: Window,
        change: Change,
    ) -> None:
        self._services = services
        self._clock = services.clock
        self._ledger = ledger
        self._airflow = airflow
        self._window = window
        self._change = change
        self._key = digest(services.settings.shaping.shape_of(window.record_ids[0]).window_key)
        self._turn = self._turn_before = ledger.turn(self._key)

    def wait(self) -> None:
        """Raises `DeferError` unless the window may take the turn."""
        window, turn = self._window, self._turn
        earlier = self._earlier()
        if earlier and earlier.state in {State.OPEN, State.CLOSED}:
            if not earlier.aside_until:
                raise DeferError(Defer.KEY_BUSY, _EARLIER_WINDOW)
        elif earlier and earlier.run_id and not (turn and turn.window == earlier.run_id):
            self._wait_for_run(earlier.run_id, may_arrive_until=0 if turn else earlier.letter_at)
        if not turn:
            return
        # If no other window has wanted the turn, there is nobody to give way to.
        is_own = turn.window == window.name
        until = min(
            window.aside_until, turn.held_until + _SECONDS_TO_GIVE_WAY if is_own else math.inf
        )
        if self._clock() < until:
            raise DeferError(Defer.UNREACHABLE, "EarlierRequest")
        if not is_own:
            self._wait_for_run(turn.window, may_arrive_until=turn.held_until)

    def take_turn(self) -> None:
        window, last, now = self._window, self._turn, self._clock()
        # A dated key has one run, so Airflow itself refuses a late request for another.
        hold = 0 if self._services.settings.shaping.logical_date else SECONDS_FOR_LATE_REQUESTS
        self._store(
            Turn(
                window=window.name,
                version=last.version if last else 0,
                place=last.place if last and window.aside_until else window.place,
                taken_at=last.taken_at if last and last.window == window.name else now,
                held_until=now + hold,
            )
        )

    def note_outcome(self, outcome: Outcome) -> None:
        """For a window that has taken the turn, and has asked for its run."""
        turn, before, now = self._turn, self._turn_before, self._clock()
        if not turn or (isinstance(outcome, Started | Duplicate) and outcome.run.id == turn.window):
            return
        why = outcome if isinstance(outcome, Deferred) else None
        may_arrive = why and is_unanswered(why.reason, why.detail)
        if not may_arrive:
            held_until = before.held_until if before and before.window == turn.window else 0
            self._store(replace(turn, held_until=held_until))
        if not (self._window.aside_until or now - turn.taken_at >= _SECONDS_BEFORE_STEPPING_ASIDE):
            return
        if may_arrive:
            self._change(lambda w: replace(w, aside_until=now + _SECONDS_ASIDE_IF_UNANSWERED))
        elif why and why.reason in MAY_BE_ISOLATED:
            self._change(lambda w: w if w.aside_until else replace(w, aside_until=now))

    def seconds_to_wait(self, why: Deferred) -> int:
        """The further back it is, the less often it looks, so a line costs little per window.

        Its time behind others is no sign of an outage, so the wait goes by the turn's age.
        """
        window, turn = self._window, self._turn
        is_in_line = window.place and (why.reason is Defer.KEY_BUSY or not window.aside_until)
        since = max(window.closes_at, turn.taken_at if turn and is_in_line else 0)
        seconds = delay_seconds(self._clock() - since, self._services.timing.jitter())
        if why.reason is not Defer.KEY_BUSY:
            return seconds
        ahead = window.place - (turn.place if turn else 0) if why.detail == _EARLIER_WINDOW else 1
        return min(min(seconds, _LONGEST_WAIT_AT_THE_FRONT) * max(ahead, 1), MAX_DELAY_SECONDS)

    def _earlier(self) -> Window | None:
        """The window before this one.

        Until a key has a turn, as in a line that 0.2.0 began, only its windows know of its last
        run. Those that expired without one are then passed over, and how far that got is stored.
        """
        name = self._window.after
        while earlier := self._ledger.heads([name]).get(name) if name else None:
            if self._turn or earlier.state in {State.OPEN, State.CLOSED} or earlier.run_id:
                break
            name = earlier.after
            if name and self._services.deadline.seconds_left <= 0:
                self._follow(name)
                raise DeferError(Defer.OUT_OF_TIME)
        if earlier:
            self._follow(earlier.name)
        return earlier

    def _follow(self, name: str) -> None:
        self._change(lambda w: w if w.after in {name, None} else replace(w, after=name))

    def _wait_for_run(self, run_id: str, *, may_arrive_until: float) -> None:
        run = self._airflow.run(run_id)
        if run is None:
            raise DeferError(Defer.CANNOT_VERIFY)
        if run.get("state") not in ENDED if run else self._clock() < may_arrive_until:
            raise DeferError(Defer.KEY_BUSY, run_id)

    def _store(self, turn: Turn) -> None:
        if not (stored := self._ledger.pass_turn(self._key, turn)):
            raise DeferError(Defer.KEY_BUSY, "AnotherWindow")
        self._turn = stored
