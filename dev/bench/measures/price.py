"""What a million packed events would cost, from the bytes that ten thousand leave behind.

docs/explanation/cost.md has the prices and the assumptions.
"""

import json
import math
import uuid
from collections.abc import Iterator

from bench.comparison import Comparison
from bench.load import new_ids, seconds_to_drain
from bench.stage import PAUSED_DAG, Stage
from dagbell.contract.settings import SETTINGS_VARIABLE
from dagbell.contract.tables import KEY
from rig.poller import poller_for

_KEY = "paused-packed"
_EVENTS = 10_000
_BUDGET = 1.60
_SQS = 3 / 10 * 0.40  # A send, a receive and a delete for each ten events.
_LAMBDA = 1000 * 2 * 0.5 * 0.0000133334  # Two seconds at 512 MB for each thousand.
_PER_MILLION_WRITE_UNITS = 0.625
_PER_GB_STORED, _PER_GB_LOGGED = 0.25, 0.50
_BYTES_BESIDE_AN_ITEM = 100


def measure(stage: Stage, _rounds: int) -> Iterator[Comparison]:
    """Once is enough, as nothing here depends on time."""
    stage.forget_runs(PAUSED_DAG)
    events = ({"record_id": each, "event_id": str(uuid.uuid4())} for each in new_ids(_EVENTS))
    stage.deployment.workflow(_KEY).queue.send_all(map(json.dumps, events))
    earlier = _item_sizes(stage)
    with poller_for(stage.aws, stage.deployment, _KEY) as poller:
        seconds_to_drain(poller, _EVENTS)
        logged = sum(len(each.output().encode()) for each in poller.functions)
    sizes = {key: size for key, size in _item_sizes(stage).items() if key not in earlier}
    # Claims are written in transactions, which cost double.
    units = sum(math.ceil(n / 1024) * (1 + key.startswith("claim#")) for key, n in sizes.items())
    stored = sum(sizes.values()) + len(sizes) * _BYTES_BESIDE_AN_ITEM
    by_size = (stored * _PER_GB_STORED + logged * _PER_GB_LOGGED) / 2**30 * 1e6
    print(
        f"A packed event takes {units / _EVENTS:.2f} write units, {stored / _EVENTS:.0f} bytes "
        f"in the ledger and {logged / _EVENTS:.0f} in the log."
    )
    yield Comparison(
        title="A million packed events, on paper",
        unit="USD",
        ours=[_SQS + _LAMBDA + (units * _PER_MILLION_WRITE_UNITS + by_size) / _EVENTS],
        against="the budget",
        theirs=[_BUDGET],
        at_most=1,
    )


def _item_sizes(stage: Stage) -> dict[str, int]:
    """A number is counted as its digits, which is a little more than DynamoDB counts."""
    settings = json.loads(stage.deployment.workflow(_KEY).environment()[SETTINGS_VARIABLE])
    scan = stage.aws.client("dynamodb").get_paginator("scan")
    return {
        item[KEY]["S"]: sum(len(name) + len(*value.values()) for name, value in item.items())
        for page in scan.paginate(TableName=settings["ledger_table"])
        for item in page["Items"]
    }
