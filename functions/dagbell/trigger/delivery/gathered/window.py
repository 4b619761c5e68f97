"""A window, and every decision about it. Nothing here calls a service or reads a clock.

A function returns the window itself if there is nothing to change, so it is safe to apply again to
whatever another worker has made of the window meanwhile.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from dagbell.airflow.transport import SECONDS_FOR_LATE_REQUESTS
from dagbell.core.reasons import Reject
from dagbell.core.runs import json_size
from dagbell.reading.shaping import Gathering, unmet
from dagbell.sqs.dead_letters import dead_letter
from dagbell.sqs.messages import Message, Outgoing

# If the wake-up is this late, the missing event may be delayed too. The join then waits a little
# longer before it is refused.
_SECONDS_LATE = 30
_LONGEST_GRACE_SECONDS = 1200  # A deferred message comes back within 15 minutes.
_MISSING_IDS_NAMED = 10
_DAY = 86_400


class State(StrEnum):
    OPEN = "open"
    CLOSED = "closed"  # Its IDs are fixed, and it wants its run.
    REFUSED = "refused"  # It wants its dead letter.
    ENDED = "ended"


@dataclass(frozen=True, kw_only=True)
class Window:
    name: str
    key: str
    version: int = 0  # How often it has been written.
    state: State = State.OPEN
    record_ids: tuple[str, ...] = ()
    # A window keeps the `until`, the `min_ids` and the `max_wait_seconds` with which it opened.
    has_until: bool = False  # Whether it is a join, by either of the first two.
    missing: tuple[str, ...] = ()
    min_ids: int = 0
    # A key's next window inherits these three.
    completed_at: float = 0  # When its key's join was complete, if that is to be remembered.
    join: str | None = None  # The window that was complete then. The others run after it.
    was_full: int = 0
    deadline: float
    closes_at: float
    had_grace: bool = False
    # The key's previous window, until this one's turn has come. No run is asked for before that.
    after: str | None = None
    run_id: str | None = None  # The run that it has, or that it may have if it was refused.
    reason: str | None = None
    detail: str | None = None
    letter_at: float = 0
    filled_at: float = 0  # When its last event was sent, if a rerun may need to know.
    place: int = 0  # In its key's line.
    aside_until: float = 0  # If it has stepped aside, the time until which it gives way to others.
    stalled_at: float = 0  # When it was past `retry_hours`, and no invocation had time for it.
    newest: tuple[str, ...] = ()  # The chunks that came last, whose claims may not exist yet.
    # The first `paged_ids` of its IDs are stored apart from it, in this many pages.
    pages: int = 0
    paged_ids: int = 0

    @property
    def size(self) -> int:
        return sum(map(json_size, (*self.record_ids, *self.missing)))

    @property
    def lacks(self) -> tuple[str, ...]:
        """What it still waits for, in words."""
        more = self.min_ids - len(self.record_ids) - len(self.missing)
        return (*self.missing, f"{more} more ID{'s' * (more > 1)}") if more > 0 else self.missing

    @property
    def may_close_early(self) -> bool:
        """Half of a join must not run, but what follows a remembered one waits for nothing."""
        return not self.has_until or bool(self.completed_at)

    def is_remembered(self, since: float) -> bool:
        """Whether its key's join was complete after that time, and is no dead letter."""
        return self.completed_at > max(since, 0) and not (self.join == self.name and self.reason)


@dataclass(frozen=True, kw_only=True)
class Turn:
    """With `one_at_a_time`, the window of a key that was the last to ask for a run."""

    window: str
    version: int = 0
    place: int = 0
    taken_at: float
    held_until: float  # A request of that window's may arrive until then.


def opened(  # noqa: PLR0913
    name: str,
    key: str,
    awaited: Sequence[str],
    *,
    after: Window | None,
    rules: Gathering,
    now: float,
) -> Window:
    deadline = now + rules.max_wait_seconds
    window = Window(
        name=name,
        key=key,
        has_until=rules.is_join,
        deadline=deadline,
        closes_at=deadline,
        was_full=after.was_full if after else 0,
    )
    if after and rules.is_join and after.is_remembered(now - rules.remember_days * _DAY):
        window = replace(window, completed_at=after.completed_at, join=after.join)
    else:
        window = replace(window, missing=tuple(awaited), min_ids=rules.min_ids)
    if not rules.one_at_a_time:
        return window
    return replace(
        window, after=after.name if after else None, place=after.place + 1 if after else 1
    )


def fitting(window: Window, chunks: Sequence[Sequence[str]], max_ids: int, max_bytes: int) -> int:
    """How many of the first chunks it has room for. Room is kept for the IDs that it waits for."""
    held, missing = set(window.record_ids), window.missing
    size = sum(map(json_size, held))
    for count, record_ids in enumerate(chunks):
        is_first, new = not (held or window.has_until), set(record_ids) - held
        held |= new
        size += sum(map(json_size, new))
        still_missing = unmet(missing, new)
        takes_room = len(new) > len(missing) - len(still_missing)
        missing = still_missing
        is_over = (
            len(held) + len(missing) > max_ids or size + sum(map(json_size, missing)) > max_bytes
        )
        if takes_room and is_over and not is_first:
            return count
    return len(chunks)


def with_ids(window: Window, record_ids: Sequence[str], rules: Gathering, now: float) -> Window:
    """The window once new events have brought these IDs."""
    held = tuple(dict.fromkeys([*window.record_ids, *record_ids]))
    window = replace(window, record_ids=held, missing=unmet(window.missing, {*record_ids}))
    if window.lacks or not (window.has_until or rules.quiet_seconds):
        return replace(window, closes_at=window.deadline)
    if window.has_until and rules.remember_days and not window.completed_at:
        window = replace(window, completed_at=now, join=window.name)
    if rules.quiet_seconds:
        return replace(window, closes_at=min(now + rules.quiet_seconds, window.deadline))
    return replace(window, closes_at=min(now, window.closes_at))


def closed_early(window: Window, now: float) -> Window:
    return replace(window, state=State.CLOSED, closes_at=min(window.closes_at, now))


def in_turn(window: Window) -> Window:
    is_waiting = window.after and window.state in {State.OPEN, State.CLOSED}
    return replace(window, after=None) if is_waiting else window


def closed_if_due(window: Window, rules: Gathering, now: float) -> Window:
    if window.state is not State.OPEN or window.after or now < window.closes_at:
        return window
    if window.lacks and not window.had_grace and now - window.closes_at > _SECONDS_LATE:
        later = now + min(now - window.closes_at, _LONGEST_GRACE_SECONDS)
        return replace(window, deadline=later, closes_at=later, had_grace=True)
    return _closed_or_incomplete(window, rules, now)


def without_its_join(
    window: Window, awaited: Sequence[str], rules: Gathering, now: float
) -> Window:
    """The join that it follows has become a dead letter, so it is judged as a join itself."""
    if window.state is not State.CLOSED or window.join == window.name:
        return window
    missing = unmet(awaited, {*window.record_ids})
    window = replace(window, join=window.name, missing=missing, min_ids=rules.min_ids)
    return _closed_or_incomplete(window, rules, now)


def _closed_or_incomplete(window: Window, rules: Gathering, now: float) -> Window:
    if window.lacks and rules.if_incomplete == "reject":
        named = ", ".join(window.lacks[:_MISSING_IDS_NAMED])
        others = len(window.lacks) - _MISSING_IDS_NAMED
        detail = f"missing {named}" + (f" and {others} more" if others > 0 else "")
        return refused(window, Reject.INCOMPLETE, detail, now)
    return replace(window, state=State.CLOSED)


def refused(window: Window, reason: Reject, detail: str | None, now: float) -> Window:
    if window.state not in {State.OPEN, State.CLOSED}:
        return window
    may_have_run = window.state is State.CLOSED and not window.after
    # The letter waits for a late request, so that whoever redrives it sees whether the run exists.
    wait = SECONDS_FOR_LATE_REQUESTS if may_have_run and reason is Reject.EXPIRED else 0
    return replace(
        window,
        state=State.REFUSED,
        run_id=window.name if may_have_run else None,
        reason=reason.value,
        detail=detail,
        letter_at=now + wait,
    )


def ended(window: Window, run_id: str | None) -> Window:
    """Its IDs are let go, and so are its key and its detail, which hold pieces of them."""
    if window.state is State.ENDED:
        return window
    emptied = replace(window, record_ids=(), missing=(), pages=0, paged_ids=0)
    return replace(emptied, key="", detail=window.detail and "", state=State.ENDED, run_id=run_id)


def letter_of(window: Window) -> Outgoing:
    """The window's dead letter. It is an ordinary event, so a redrive gathers its IDs afresh.

    If it is sent twice, the event's ID makes the second a repeat.
    """
    message = Message(
        id=window.name,
        receipt="",
        body=json.dumps({"event_id": window.name, "record_ids": window.record_ids}),
        attributes={},
        group=None,
        sent_at=window.closes_at,
        receive_count=1,
    )
    return dead_letter(message, Reject(window.reason or ""), window.detail)
