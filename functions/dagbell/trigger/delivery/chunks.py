"""The interface that every way of delivery implements, and the helpers that they share."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dagbell.contract.settings import TriggerSettings
from dagbell.core.deferrals import Defer
from dagbell.core.runs import MAX_CONF_BYTES, Event, Run, runs_for
from dagbell.sqs.messages import Message
from dagbell.trigger.common.outcomes import Deferred, Outcome

T = TypeVar("T")

GROUP_HELD = Deferred(Defer.GROUP_HELD, tried=False)

# A chunk or a window must fit one DynamoDB item. This also decides chunks' keys.
MAX_STORED_BYTES = 300_000
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True, slots=True, eq=False)
class Arrival:
    """One chunk of an event, with the message that brought it.

    A chunk is as many of an event's record IDs as fit one run, which is usually all of them. It is
    held as the run that it becomes without packing, and that run's ID is its key.
    """

    message: Message
    event_id: str
    chunk: Run


# Takes a batch's chunks to Airflow, and gives one outcome for each.
Deliver = Callable[[Sequence[Arrival]], Iterable[tuple[Arrival, Outcome]]]


def arrivals_of(message: Message, event: Event, settings: TriggerSettings) -> list[Arrival]:
    """Raises `RejectError` if a record ID does not give the conf or the date."""
    shaping = settings.shaping
    # A join refuses what it has no room for, and the cure must not change the chunks' keys.
    is_join = shaping.gathering and shaping.gathering.until
    chunks = runs_for(
        event,
        name=settings.name,
        workflow=settings.workflow,
        max_ids_per_run=len(event.record_ids) if is_join else settings.max_ids_per_run,
        max_bytes=MAX_STORED_BYTES if settings.packs or shaping.gathering else MAX_CONF_BYTES,
        shape_of=shaping.shape_of if shaping.reads_ids else None,
    )
    return [Arrival(message, event.id, chunk) for chunk in chunks]


def starting_elsewhere(items: Sequence[T], earlier_tries: int) -> list[T]:
    """Start each try at another item, so that failures at the front cannot hold up the rest.

    Multiples of the golden ratio spread the starting points evenly over a list of any length.
    """
    start = int(earlier_tries * _GOLDEN_RATIO % 1 * len(items))
    return [*items[start:], *items[:start]]
