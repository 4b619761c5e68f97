"""Wake-ups: the messages that serve as the windows' timers, in a queue of their own.

One is put off by hiding it, and never by sending it again, as Lambda stops a chain of 16 sends.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.stored import StoredFields
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, Outgoing
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.gathered.ledger import WindowLedger

_MAX_DELAY_SECONDS = 900  # SQS's limit.
_MAX_HIDING_SECONDS = 11 * 3600  # SQS allows 12 hours, counted from the receive.
# The write that a wake-up announces comes within the longest invocation, or a little after it.
_SECONDS_TO_WAIT_FOR_WRITE = 1800
_SECONDS_BEFORE_A_SWEEP = 60
_WINDOWS_PER_SWEEP = 1000  # The watch needs the rest of the invocation.
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True, slots=True)
class WakeUp:
    window: str
    version: int = 0
    is_spare: bool = False  # It is looked at once and deleted, so that sweeps leave none behind.


_STORED = StoredFields(WakeUp, "window version is_spare")


def wake_up_in(body: str) -> WakeUp | None:
    """None for anything else, which any role that may send to every queue could have put there."""
    try:
        found = _STORED.read(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        return None
    is_name = isinstance(found.window, str) and len(found.window) < _MAX_NAME_LENGTH
    return found if is_name and found.window.isascii() and isinstance(found.version, int) else None


def seconds_to_hide(
    wake_up: WakeUp, *, age: float, stored_version: int, due_in: float | None
) -> int | None:
    """None once it can be deleted. `due_in` is None if its window has ended, or is unknown."""
    waits = [] if due_in is None else [due_in]
    if stored_version < wake_up.version and age < _SECONDS_TO_WAIT_FOR_WRITE:
        waits.append(age)
    if wake_up.is_spare or not waits:
        return None
    # A join that ends early leaves its first wake-up behind, which must not stay in flight long.
    return _whole_seconds(min(*waits, max(age, _MAX_DELAY_SECONDS)), _MAX_HIDING_SECONDS)


def send_wake_ups(services: Services, due_in: Mapping[WakeUp, float]) -> None:
    """Raises `DeferError` unless SQS confirms each one."""
    url = services.settings.wake_up_queue_url
    for some in batches(due_in, max_count=MAX_BATCH_ENTRIES):
        with services.queues.calling(url, Defer.WAKE_UP_UNSENT) as queue:
            unsent = queue.send({each: _message(each, due_in[each]) for each in some})
        if unsent:
            raise DeferError(Defer.WAKE_UP_UNSENT, next(iter(unsent.values())).code)


def wake_overdue_windows(services: Services) -> None:
    """The watch calls this, in case their own wake-ups were purged or have expired."""
    settings = services.settings
    try:
        with services.queues.calling(settings.wake_up_queue_url, Defer.WAKE_UP_UNSENT) as queue:
            if queue.depth().ready:
                return  # They are not being read, so more would only pile up.
        ledger = WindowLedger(services.table(settings.windows_table))
        overdue = ledger.overdue(services.clock() - _SECONDS_BEFORE_A_SWEEP)
        for names in batches(islice(overdue, _WINDOWS_PER_SWEEP), max_count=MAX_BATCH_ENTRIES):
            send_wake_ups(services, {WakeUp(name, is_spare=True): 0 for name in names})
    except DeferError as error:
        services.telemetry.warn("not_swept", error.reason.advice, detail=error.detail)


def _message(wake_up: WakeUp, due_in: float) -> Outgoing:
    delay = _whole_seconds(due_in, _MAX_DELAY_SECONDS)
    return Outgoing(json.dumps(_STORED.of(wake_up)), delay_seconds=delay)


def _whole_seconds(seconds: float, most: int) -> int:
    return min(max(math.ceil(seconds), 1), most)
