"""Gives each chunk a run of its own. Airflow refuses a repeat, because the run's ID is the same."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dagbell.trigger.common.outcomes import Deferred, Outcome
from dagbell.trigger.delivery.chunks import GROUP_HELD, Arrival
from dagbell.trigger.delivery.starter import RunStarter


def deliver_directly(
    arrivals: Sequence[Arrival], *, starter: RunStarter, fifo: bool
) -> Iterator[tuple[Arrival, Outcome]]:
    held_groups: set[str | None] = set()
    for arrival in _taking_turns(arrivals, fifo=fifo):
        message = arrival.message
        if message.group in held_groups:
            yield arrival, starter.outage or GROUP_HELD
            continue
        outcome = starter.wait_for_turn(message.sent_at) or starter.start(arrival.chunk)
        if fifo and isinstance(outcome, Deferred):
            held_groups.add(message.group)
        yield arrival, outcome


def _taking_turns(arrivals: Sequence[Arrival], *, fifo: bool) -> list[Arrival]:
    """One chunk of each message in turn, oldest first, so that no message uses up all the time.

    On a FIFO queue the groups take turns instead, and each keeps its order.
    """
    turns: Counter[str | None] = Counter()

    def place(arrival: Arrival) -> tuple[int, float]:
        message = arrival.message
        owner = message.group if fifo else message.id
        turns[owner] += 1
        return turns[owner], message.sent_at

    return sorted(arrivals, key=place)
