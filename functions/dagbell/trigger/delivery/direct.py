"""Gives each chunk a run of its own. Airflow refuses a repeat, because the run's ID is the same."""

from collections import Counter
from collections.abc import Sequence

from dagbell.trigger.common.outcomes import Deferred
from dagbell.trigger.delivery.chunks import GROUP_HELD, Chunk, Outcomes
from dagbell.trigger.delivery.starter import RunStarter


def deliver_directly(chunks: Sequence[Chunk], starter: RunStarter, *, fifo: bool) -> Outcomes:
    held_groups: set[str | None] = set()
    for chunk in _taking_turns(chunks, fifo=fifo):
        message = chunk.message
        if message.group in held_groups:
            yield chunk, starter.outage or GROUP_HELD
            continue
        outcome = starter.wait_for_turn(message.sent_at) or starter.start(chunk.run)
        if fifo and isinstance(outcome, Deferred):
            held_groups.add(message.group)
        yield chunk, outcome


def _taking_turns(chunks: Sequence[Chunk], *, fifo: bool) -> list[Chunk]:
    """One chunk of each message in turn, oldest first, so that no message uses up all the time.

    On a FIFO queue the groups take turns instead, and each keeps its order.
    """
    turns: Counter[str | None] = Counter()

    def place(chunk: Chunk) -> tuple[int, float]:
        message = chunk.message
        owner = message.group if fifo else message.id
        turns[owner] += 1
        return turns[owner], message.sent_at

    return sorted(chunks, key=place)
