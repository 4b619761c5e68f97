"""Seeded messages. No two share a record ID, so Airflow's runs alone show what became of each."""

import json
import random
from dataclasses import dataclass

REFUSED = "bad"  # The params of strict_orders refuse IDs that start like this.
FAILING = "ord_failing"  # While the faults last, Airflow answers 500 to these.

_SHARE_WITH_OWN_ID = 0.5
_SHARE_REPEATED = 0.1
_SHARE_OF_LISTS = 0.003
_EVENTS_IN_A_LIST = (2, 150)


@dataclass(frozen=True, slots=True)
class Sending:
    """One message, which holds one event or a list of them."""

    body: str
    record_ids: tuple[str, ...]
    events: int
    copies: int  # How often its producer sends it.


def make_messages(events: int, chance: random.Random, *, share_faulty: float = 0) -> list[Sending]:
    messages: list[Sending] = []
    while events > 0:
        is_list = chance.random() < _SHARE_OF_LISTS
        count = min(chance.randint(*_EVENTS_IN_A_LIST), events) if is_list else 1
        messages.append(_message(len(messages), count, chance, share_faulty))
        events -= count
    return messages


def _message(number: int, events: int, chance: random.Random, share_faulty: float) -> Sending:
    listed = []
    for place in range(events):
        (start,) = chance.choices(["ord", REFUSED, FAILING], [1, share_faulty, share_faulty])
        (size,) = chance.choices([1, 3, 20], [90, 9, 1])
        listed.append([f"{start}_{number}_{place}_{i}" for i in range(size)])
    record_ids = tuple(each for own in listed for each in own)
    if events > 1:
        return Sending(json.dumps([{"record_ids": own} for own in listed]), record_ids, events, 1)
    fields: dict[str, object] = {"record_ids": record_ids}
    copies = 1
    # Without an ID of its own, a second copy would be a second event.
    if chance.random() < _SHARE_WITH_OWN_ID:
        fields["event_id"] = f"event-{number}"
        copies += chance.random() < _SHARE_REPEATED
    return Sending(json.dumps(fields), record_ids, 1, copies)


def bodies_to_send(messages: list[Sending], chance: random.Random) -> list[str]:
    """A repeat may follow its original at once, or thousands of messages later."""
    placed = [
        (position + copy * 10 ** chance.uniform(0, 4), message.body)
        for position, message in enumerate(messages)
        for copy in range(message.copies)
    ]
    return [body for _, body in sorted(placed)]
