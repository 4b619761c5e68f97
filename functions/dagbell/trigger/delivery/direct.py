"""Gives each event its own runs, in order."""

from collections.abc import Iterator, Sequence

from dagbell.contract.settings import TriggerSettings
from dagbell.core.deferrals import Defer
from dagbell.trigger.delivery.arrivals import Arrival, in_turn, runs_of
from dagbell.trigger.outcomes import Deferred, Duplicate, Failure, Outcome
from dagbell.trigger.starter import RunStarter

_RUNS_WORTH_A_SEARCH = 8


def deliver_directly(
    arrivals: Sequence[Arrival], *, starter: RunStarter, settings: TriggerSettings
) -> Iterator[tuple[Arrival, Outcome]]:
    held_groups: set[str | None] = set()
    for arrival in in_turn(arrivals, settings):
        if arrival.message.group in held_groups:
            yield arrival, starter.outage or Deferred(Defer.GROUP_HELD, tried=False)
            continue
        for outcome in _start_event(arrival, starter, settings):
            if settings.fifo and isinstance(outcome, Deferred):
                held_groups.add(arrival.message.group)
            yield arrival, outcome


def _start_event(
    arrival: Arrival, starter: RunStarter, settings: TriggerSettings
) -> Iterator[Outcome]:
    runs = runs_of(arrival, settings)
    # On a retry, skip the runs that already exist. Otherwise an event too big for one invocation
    # would repeat its first runs for ever.
    resuming = arrival.message.receive_count > 1 and len(runs) >= _RUNS_WORTH_A_SEARCH
    existing = starter.count_existing(runs) if resuming else 0
    yield from map(Duplicate, runs[:existing])
    for run in runs[existing:]:
        outcome = starter.start(run)
        yield outcome
        if isinstance(outcome, Failure):
            return
