"""What can happen to a message and to the events in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import where_it_happened
from dagbell.core.reasons import Ignore, Reject
from dagbell.core.runs import Run
from dagbell.sqs.messages import Message


@dataclass(frozen=True, slots=True)
class Started:
    run: Run


@dataclass(frozen=True, slots=True)
class Duplicate:
    run: Run


@dataclass(frozen=True, slots=True)
class Gathered:
    """A window holds the event. For a repeat, that window may have ended long ago."""

    window: str
    is_repeat: bool = False


@dataclass(frozen=True, slots=True)
class Noted:
    """The table of arrivals holds the event's record IDs."""


@dataclass(frozen=True, slots=True)
class Ignored:
    reason: Ignore


@dataclass(frozen=True, slots=True)
class Deferred:
    reason: Defer
    detail: str | None = None
    # This is False if the event was not attempted, or may even have been delivered.
    tried: bool = True
    # This is True if nothing failed, and the invocation only ended too soon.
    retry_promptly: bool = False

    @classmethod
    def after(cls, error: Exception) -> Self:
        if isinstance(error, DeferError):
            is_late = error.reason is Defer.OUT_OF_TIME
            return cls(error.reason, error.detail, tried=not is_late, retry_promptly=is_late)
        return cls(Defer.INTERNAL_ERROR, where_it_happened(error))

    def or_expired(
        self, seconds_waited: float, retry_hours: float, *, is_stalled: bool = False
    ) -> "Failure":
        """A message or a window expires if it was tried, and failed, after `retry_hours`.

        One that was not tried expires an hour later, if the invocation got nowhere with any other.
        """
        can_expire = self.tried or (is_stalled and self.reason is not Defer.PAUSED)
        if can_expire and seconds_waited >= (retry_hours + (not self.tried)) * 3600:
            return Rejected(Reject.EXPIRED, f"last failure: {self.reason}")
        return self


@dataclass(frozen=True, slots=True)
class Rejected:
    reason: Reject
    detail: str | None = None


Failure = Deferred | Rejected
Outcome = Started | Duplicate | Gathered | Noted | Ignored | Failure


def got_nowhere(outcomes: Iterable[Outcome | None]) -> bool:
    return all(each is None or (isinstance(each, Deferred) and not each.tried) for each in outcomes)


@dataclass(frozen=True, slots=True)
class Result:
    """What happened to an event, or to one chunk of a large event."""

    event_id: str = field(repr=False)
    record_ids: tuple[str, ...]
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Verdict:
    """A message's fate. It stays in its queue exactly when `failure` is a deferral."""

    message: Message
    results: Sequence[Result]
    failure: Failure | None
    dropped_fields: int
