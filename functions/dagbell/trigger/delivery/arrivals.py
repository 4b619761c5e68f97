"""The interface that direct and packed delivery implement, and the helpers that they share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dagbell.contract.settings import TriggerSettings
from dagbell.core.runs import MAX_CONF_BYTES, Event, Run, runs_for
from dagbell.sqs.messages import Message
from dagbell.trigger.outcomes import Outcome


@dataclass(frozen=True, slots=True)
class Arrival:
    """An event, with the message that brought it."""

    message: Message
    event: Event


# Takes a batch's events to Airflow, and gives at least one outcome for each.
Deliver = Callable[[Sequence[Arrival]], Iterable[tuple[Arrival, Outcome]]]


def in_turn(arrivals: Sequence[Arrival], settings: TriggerSettings) -> Sequence[Arrival]:
    """Move events that need several runs to the end, so that they cannot delay the others.

    A FIFO queue keeps its order.
    """
    if settings.fifo:
        return arrivals
    return sorted(arrivals, key=lambda each: len(each.event.record_ids) > settings.max_ids_per_run)


def runs_of(
    arrival: Arrival, settings: TriggerSettings, max_bytes: int = MAX_CONF_BYTES
) -> list[Run]:
    return runs_for(
        arrival.event,
        name=settings.name,
        workflow=settings.workflow,
        max_ids_per_run=settings.max_ids_per_run,
        max_bytes=max_bytes,
    )
