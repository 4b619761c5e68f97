"""The gathering passes. No two events share a record ID, so the runs show what became of each."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from dagbell.reading.shaping import Gathering, Shaping
from fakes.server import Request, Response
from simulation.gathering import GatheringWorld
from soak.tally import Tally

Kind = Literal["one at a time", "join", "one hot key"]

KINDS: tuple[Kind, ...] = ("one at a time", "join", "one hot key")

_SECONDS_OF_TRAFFIC = 3 * 3600
_RECOVERY_SECONDS = 4 * 3600
_EVENTS_OF_A_KEY = {"one at a time": 200, "join": 10, "one hot key": 10**9}
_AWAITED = ("left", "right")
_RULES = {
    "one at a time": Gathering(
        key="{key}", quiet_seconds=20, max_wait_seconds=240, one_at_a_time=True
    ),
    "join": Gathering(
        key="{key}", until=[f"ord_{{key}}_{each}" for each in _AWAITED], max_wait_seconds=900
    ),
    "one hot key": Gathering(max_wait_seconds=15),
}
_SHARE_REPEATED = 0.1
_SHARE_OF_ENDLESS_RUNS = 0.01
_ENDLESS_SECONDS = 3600  # Longer than retry_hours, so the windows behind such a run expire.


def simulate_gathered(count: int, seed: int, kind: Kind) -> Tally:
    world = GatheringWorld(
        Shaping(id_format="ord_{key}_{part}", gathering=_RULES[kind]),
        seed=seed,
        batch_sizes=(3, 10, 30, 300, 1000),
        max_ids_per_run=200 if kind == "one hot key" else 20,
        retry_hours=0.5,
    )
    outage = _Outage(world)
    world.seconds_to_run = lambda _: (
        _ENDLESS_SECONDS
        if world.faults.strikes("runs that went on for an hour", _SHARE_OF_ENDLESS_RUNS)
        else world.chance.uniform(1, 90)
    )
    events = sorted(_events(world, count, kind))
    with world.running():
        world.faults.are_on = True
        world.scheduler.start(outage.now_and_then)
        for at, record_id in events:
            if at > world.scheduler.now:
                world.scheduler.sleep(at - world.scheduler.now)
            world.queue.send(json.dumps({"record_id": record_id, "event_id": "first"}))
        world.faults.are_on = False
        for _ in range(2):
            world.work_off(_RECOVERY_SECONDS)
            world.scheduler.sleep(_ENDLESS_SECONDS)
            while world.queue.dead_letters:
                _redrive_one(world)
        world.work_off(_RECOVERY_SECONDS)
    sent = Counter(record_id for _, record_id in events)
    return Tally(
        events=len(sent),
        runs=len(world.runs),
        failures=_failures(world, list(sent), kind),
        faults={"repeats by the producer": len(events) - len(sent), **world.faults.counts},
    )


def _events(world: GatheringWorld, count: int, kind: Kind) -> Iterator[tuple[int, str]]:
    """Each key's events come in bursts, so that many arrive just as a window closes."""
    chance, at = world.chance, 0.0
    for number in range(count):
        key, place = divmod(number, _EVENTS_OF_A_KEY[kind])
        is_new_burst = place == 0 or (kind != "join" and chance.random() < 1 / 30)
        at = chance.uniform(0, _SECONDS_OF_TRAFFIC) if is_new_burst else at
        at += chance.choices([0, 1, 20, 1000], [60, 25, 14, 1])[0]
        from_end = _EVENTS_OF_A_KEY[kind] - 1 - place
        part = _AWAITED[from_end] if kind == "join" and from_end < len(_AWAITED) else place
        yield int(at), f"ord_{key}_{part}"
        if chance.random() < _SHARE_REPEATED:
            yield int(at + 10 ** chance.uniform(0, 3)), f"ord_{key}_{part}"


class _Outage:
    """Airflow is down, or carries out requests and loses every reply. Operators redrive."""

    def __init__(self, world: GatheringWorld) -> None:
        self._world = world
        self._ends_at = 0.0
        self._takes_runs = False
        world.airflow.interfere = self._answer

    def now_and_then(self) -> None:
        world = self._world
        while world.faults.are_on:
            if world.faults.strikes("Airflow outages", 0.015):
                self._ends_at = world.scheduler.now + world.chance.choice([30, 300, 2400])
                self._takes_runs = world.chance.choice([True, False])
            for _ in list(world.queue.dead_letters):
                if world.faults.strikes("dead letters redriven", 0.03):
                    _redrive_one(world)
            world.scheduler.sleep(60)

    def _answer(self, request: Request) -> Response | None:
        world = self._world
        if not world.faults.are_on or world.scheduler.now >= self._ends_at:
            return None
        if self._takes_runs and request.path.endswith("/dagRuns"):
            world.airflow.interfere = lambda _: None
            response = world.airflow.answer(request)
            world.airflow.interfere = self._answer
            return response if request.method == "GET" else Response(504)
        return Response(503)


def _redrive_one(world: GatheringWorld) -> None:
    letter = world.queue.dead_letters.pop(0)
    world.queue.send(letter.body, None, letter.first_id)


def _failures(world: GatheringWorld, sent: Sequence[str], kind: Kind) -> dict[str, int]:
    ran = Counter(each for _, record_ids in world.runs for each in record_ids)
    # What came after its join had run needs `until` afresh, and rightly stays a dead letter.
    letters = {each.body for each in world.queue.dead_letters}
    dead = Counter(each for body in letters for each in json.loads(body).get("record_ids", []))
    ended = ran + dead if kind == "join" else ran
    spans = defaultdict(list)
    for (start, record_ids), end in zip(world.runs, world.ends, strict=False):
        spans[record_ids[0].split("_")[1]].append((start, end))
    overlaps = (b[0] < a[1] for own in spans.values() for a, b in pairwise(own))
    early = (not set(_AWAITED) <= {each.split("_")[2] for each in ids} for _, ids in world.runs)
    last_awaited = (each for each in sent if each.endswith(_AWAITED[0]))
    return {
        "lost": sum(not ended[each] for each in sent),
        "doubled": sum(ended[each] > 1 for each in sent),
        "still waiting": len(world.queue.messages),
        "windows left open": len(world.table.indexed),
        "joins run early": sum(early) if kind == "join" else 0,
        "joins never run": sum(not ran[each] for each in last_awaited) if kind == "join" else 0,
        "runs beside a live one": sum(overlaps) if kind == "one at a time" else 0,
    }
