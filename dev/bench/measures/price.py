"""What a million events would cost, from the units that the real function uses in a simulation.

docs/explanation/cost.md has the prices and the assumptions.
"""

import json
import logging
import math
import uuid
from collections.abc import Callable, Iterator

from bench.comparison import Comparison
from fakes.dynamodb_table import size_of
from simulation import prices
from simulation.functions import Invocation
from simulation.log import LineCounter
from simulation.world import World, configured

_START = 1_800_000_000  # Times then have as many digits as real ones.
_GATHER = {"key": "{key}", "quiet_seconds": 60, "max_wait_seconds": 3600}
_WINDOWS, _EVENTS_A_WINDOW = 10, 40
# The simulation gives the time that calls take, but not that of the function's own work.
_CPU_SECONDS_AN_INVOCATION, _CPU_SECONDS_A_MESSAGE = 0.06, 0.0015
_BYTES_BESIDE_AN_ITEM = 100


def measure(_rounds: int) -> Iterator[Comparison]:
    """Once is enough, as nothing here depends on the machine."""
    bills = {
        "packed events": (packed(), 1.00),
        "gathered events, each alone": (gathered(together=1), 5.50),
        "gathered events, 20 s apart": (gathered(together=1, seconds_apart=20), None),
        "gathered events, ten of a key together": (gathered(together=10), None),
    }
    for what, (bill, budget) in bills.items():
        items = ", ".join(f"{item} {usd:.2f}" for item, usd in bill.items())
        print(f"A million {what}: ${sum(bill.values()):.2f} ({items})")
        if budget:
            yield Comparison(
                title=f"A million {what}",
                unit="USD",
                ours=[sum(bill.values())],
                against="the budget",
                theirs=[budget],
                at_most=1,
            )


def packed() -> dict[str, float]:
    def send(world: World) -> None:
        for _ in range(10_000):
            _send(world, str(uuid.uuid4()))

    return _bill({"pack": True}, send, together=10)


def gathered(*, together: int, seconds_apart: float = 1.5) -> dict[str, float]:
    """Messages that are a second apart or less would share a batch."""

    def send(world: World) -> None:
        for key in range(_WINDOWS):
            world.work_off(3600)  # Windows that are open together would share invocations.
            for _ in range(_EVENTS_A_WINDOW // together):
                for _ in range(together):
                    _send(world, f"{key}.{uuid.uuid4()}")
                world.scheduler.sleep(seconds_apart)

    return _bill({"id_format": "{key}.{rest}", "gather": _GATHER}, send, together)


def _send(world: World, record_id: str) -> None:
    world.queue.send(json.dumps({"record_id": record_id, "event_id": str(uuid.uuid4())}))


def _bill(
    settings: dict[str, object], send: Callable[[World], None], together: int
) -> dict[str, float]:
    """In USD for a million. `together` is how many messages a producer sends in one request."""
    world = World(configured(**settings, watch_minutes=0), start=_START)
    world.dag.id_pattern = ""
    world.log = log = _ByteCounter()
    seconds: list[float] = []
    polls: list[int] = []

    def note(invocation: Invocation) -> None:
        messages = len(invocation.event["Records"])
        own_work = _CPU_SECONDS_AN_INVOCATION + messages * _CPU_SECONDS_A_MESSAGE
        seconds.append(world.scheduler.now - invocation.began + own_work)
        deleted = messages - len((invocation.reply or {})["batchItemFailures"])
        polls.append(math.ceil(messages / 10) + math.ceil(deleted / 10))

    world.function.on_invoked = note
    with world.running():
        send(world)
        world.work_off(3600)
    events, dynamodb = world.queue.sent, world.dynamodb
    if sum(len(record_ids) for _, record_ids in world.runs) != events:
        raise AssertionError("Not every event ran once.")
    items = (item for table in dynamodb.tables.values() for item in table.items.values())
    stored = sum(size_of(each) + _BYTES_BESIDE_AN_ITEM for each in items)
    bill = {
        "SQS": (events / together + sum(polls) + world.sqs.calls.total()) * prices.SQS_REQUEST,
        "Lambda": len(seconds) * prices.LAMBDA_REQUEST + sum(seconds) * prices.LAMBDA_SECOND,
        "writes": dynamodb.write_units * prices.WRITE,
        "reads": dynamodb.read_units * prices.READ,
        "storage": stored * prices.STORED_BYTE,
        "logs": (log.bytes + len(seconds) * prices.BYTES_THAT_LAMBDA_LOGS) * prices.LOG_BYTE,
    }
    return {item: usd / events * 1e6 for item, usd in bill.items()}


class _ByteCounter(LineCounter):
    bytes = 0

    def write(self, text: str) -> int:
        self.bytes += len(text)
        return len(text)

    def filter(self, record: logging.LogRecord) -> bool:
        self.write(logging.getLogger(record.name).handlers[0].format(record) + "\n")
        return False
