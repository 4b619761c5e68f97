"""Compares what was sent with what Airflow has. Everything that went wrong counts in messages."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from soak.traffic import REFUSED, Sending


@dataclass(frozen=True, kw_only=True)
class Ending:
    """Where the messages were when the soak ended, by their bodies."""

    waiting: Collection[str] = ()
    dead: Collection[str] = ()
    deleted_at: Mapping[str, float] = field(default_factory=dict)
    # The messages of each FIFO group in order, without those that have been dead letters.
    groups: Iterable[Sequence[Sending]] = ()


@dataclass(frozen=True, kw_only=True)
class Tally:
    events: int
    runs: int
    failures: Mapping[str, int]
    faults: Mapping[str, int]

    @property
    def is_clean(self) -> bool:
        return not any(self.failures.values())


def tally(
    messages: Sequence[Sending],
    runs: Collection[tuple[float, Sequence[str]]],
    ending: Ending,
    faults: Mapping[str, int],
) -> Tally:
    """`runs` are in order of creation, each with its time and its record IDs."""
    in_order = [(at, each) for at, record_ids in runs for each in record_ids]
    seen = Counter(each for _, each in in_order)
    ran_at = {each: at for at, each in in_order}
    places = {each: place for place, (_, each) in enumerate(in_order)}

    failures = dict.fromkeys(["lost", "doubled", "run after deletion", "still waiting"], 0)
    for message in messages:
        missing = [each for each in message.record_ids if not seen[each]]
        failures["doubled"] += any(seen[each] > 1 for each in message.record_ids)
        if (deleted_at := ending.deleted_at.get(message.body)) is not None:
            last_run = max(ran_at.get(each, 0) for each in message.record_ids)
            failures["run after deletion"] += last_run > deleted_at
        elif message.body in ending.waiting:
            failures["still waiting"] += 1
        elif message.body in ending.dead:
            failures["still waiting"] += not all(each.startswith(REFUSED) for each in missing)
        else:
            failures["lost"] += bool(missing)
    orders = (
        [places[each] for message in group for each in message.record_ids if each in places]
        for group in ending.groups
    )
    failures["groups out of order"] = sum(order != sorted(order) for order in orders)
    repeats = sum(message.copies - 1 for message in messages)
    return Tally(
        events=sum(message.events for message in messages),
        runs=len(runs),
        failures=failures,
        faults={"repeats by the producer": repeats, **faults},
    )
