"""Seeded messages, in bursts. Each record ID fits `ID_FORMAT`, and shows what is odd about it."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import count

ID_FORMAT = "{kind}_{day}_{part}"
REFUSED = "bad"  # The params of strict_orders refuse an ID of this kind.
FAILING = "failing"  # While a spell lasts, Airflow answers 500 to a part that starts like this.
JOINED_PARTS = ("left", "right")

_FIRST_DAY = date(2000, 1, 1)
_LARGEST_BURST = 60
_SECONDS_OF_A_BURST = (0, 30, 900)
_LATEST_REPEAT_SECONDS = 10_000
_GROUPS = 12
_SHARE_ABOUT_AN_OLD_DAY = 0.3
_SHARE_WITH_EACH_JOINED_PART = 0.9
_SHARE_AS_ONE_LIST = 0.1
_SHARE_ABOUT_AN_OLD_RECORD = 0.1
_SHARE_WITH_OWN_ID = 0.5
_SHARE_REPEATED = 0.2
_IDS_IN_AN_EVENT = {1: 900, 3: 90, 20: 9, 1000: 0.5}  # Each number has a weight.


@dataclass(frozen=True, slots=True)
class Sending:
    at: float  # Seconds after the start.
    body: str
    group: str = "only"  # It is used only on a FIFO queue.


def day_number(number: int) -> str:
    return (_FIRST_DAY + timedelta(number)).strftime("%Y%m%d")


def day_of(record_id: str) -> str:
    return record_id.split("_")[1]


def body_of(record_ids: Sequence[str]) -> str:
    return json.dumps({"record_ids": record_ids})


def events_in(body: str) -> list[tuple[str | None, tuple[str, ...]]]:
    """Each event's own ID, if it has one, and its record IDs."""
    read = json.loads(body)
    events = read if isinstance(read, list) else [read]
    return [(each.get("event_id"), tuple(each["record_ids"])) for each in events]


def draw_traffic(
    events: int, seconds: float, chance: random.Random, *, share_faulty: float
) -> list[Sending]:
    """Exactly that many events, beside the repeats. Each burst is about one day."""
    sendings: list[Sending] = []
    days: list[str] = []
    parts = count()
    while events > 0:
        if not days or chance.random() >= _SHARE_ABOUT_AN_OLD_DAY:
            days.append(day := day_number(len(days)))
        else:
            day = chance.choice(days)
        burst = _burst(day, parts, chance, share_faulty)[-events:]
        events -= len(burst)
        sendings += _sendings_of(burst, chance.uniform(0, seconds), chance)
    return sorted(sendings, key=lambda each: each.at)


def _burst(
    day: str, parts: Iterator[int], chance: random.Random, share_faulty: float
) -> list[list[str]]:
    burst: list[list[str]] = []
    for _ in range(round(_LARGEST_BURST ** chance.random())):
        if burst and chance.random() < _SHARE_ABOUT_AN_OLD_RECORD:
            burst.append(chance.choice(burst)[:1])
            continue
        starts = [f"ord_{day}_", f"{REFUSED}_{day}_", f"ord_{day}_{FAILING}"]
        (start,) = chance.choices(starts, [1, share_faulty, share_faulty])
        (size,) = chance.choices([*_IDS_IN_AN_EVENT], [*_IDS_IN_AN_EVENT.values()])
        burst.append([f"{start}p{next(parts)}" for _ in range(size)])
    joined = (part for part in JOINED_PARTS if chance.random() < _SHARE_WITH_EACH_JOINED_PART)
    return burst + [[f"ord_{day}_{part}"] for part in joined]


def _sendings_of(burst: list[list[str]], start: float, chance: random.Random) -> Iterator[Sending]:
    group = f"group-{chance.randrange(_GROUPS)}"
    if chance.random() < _SHARE_AS_ONE_LIST:
        yield Sending(start, json.dumps([{"record_ids": each} for each in burst]), group)
        return
    seconds = chance.choice(_SECONDS_OF_A_BURST)
    for record_ids in burst:
        at = start + chance.uniform(0, seconds)
        if chance.random() >= _SHARE_WITH_OWN_ID:
            yield Sending(at, body_of(record_ids), group)
            continue
        # Only an event with its own ID can be repeated. Any other copy would be a second event.
        fields = {"event_id": f"event-{chance.getrandbits(64):x}", "record_ids": record_ids}
        yield (sending := Sending(at, json.dumps(fields), group))
        if chance.random() < _SHARE_REPEATED:
            yield replace(sending, at=at + _LATEST_REPEAT_SECONDS ** chance.random())
