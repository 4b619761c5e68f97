"""Gathering a backlog by key, against packing it, and what more open windows cost."""

import json
from collections.abc import Iterator
from functools import partial

import rig
from bench.comparison import Comparison, take_turns
from bench.load import body_of, new_ids, seconds_to_drain, warm_up
from bench.stage import PAUSED_DAG, Stage
from rig.poller import Poller, poller_for
from simulation.world import World, configured

_EVENTS = 10_000
_KEYS = 100
_WINDOWS = (200, 2000)
_OPEN_SECONDS = 1800


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    with (
        poller_for(stage.aws, stage.deployment, "gathered") as gathering,
        poller_for(stage.aws, stage.deployment, "paused-packed") as packing,
    ):
        warm_up(packing.functions)
        _gathered_rate(stage, gathering, keys=1, events=len(gathering.functions))
        rates = take_turns(
            {
                "spread": partial(_gathered_rate, stage, gathering, _KEYS),
                "hot": partial(_gathered_rate, stage, gathering, 1),
                "packed": partial(_packed_rate, stage, packing),
            },
            rounds,
        )
    compare = partial(Comparison, unit="messages/s", against="packing", theirs=rates["packed"])
    title = f"{_EVENTS:,} messages gathered"
    yield compare(title=f"{title} over {_KEYS} keys", ours=rates["spread"], at_least=0.5)
    yield compare(title=f"{title} under one key", ours=rates["hot"])
    few, many = ([_calls_for(count, seed) for seed in range(rounds)] for count in _WINDOWS)
    yield Comparison(
        title=f"{_WINDOWS[1]:,} windows from opening to their runs, simulated",
        unit="calls",
        ours=many,
        against=f"{_WINDOWS[0]} windows",
        theirs=few,
        at_most=12,
    )


def _packed_rate(stage: Stage, poller: Poller) -> float:
    stage.forget_runs(PAUSED_DAG)
    stage.deployment.workflow("paused-packed").queue.send_all(map(body_of, new_ids(_EVENTS)))
    return _EVENTS / seconds_to_drain(poller, _EVENTS)


def _gathered_rate(stage: Stage, poller: Poller, keys: int, events: int = _EVENTS) -> float:
    """Timed until the queue is empty, as packing is. The runs come when the windows close."""
    stage.forget_runs(PAUSED_DAG)
    record_ids = [f"{each}.{number % keys}" for number, each in enumerate(new_ids(events))]
    stage.deployment.workflow("gathered").queue.send_all(map(body_of, record_ids))
    seconds = seconds_to_drain(poller, events)
    held = f"SELECT conf FROM dag_run WHERE dag_id = '{PAUSED_DAG}'"

    def runs_once_all_ran() -> list[list[str]] | None:
        runs = [json.loads(conf)["record_ids"] for (conf,) in stage.airflow.query(held)]
        return runs if sum(map(len, runs)) >= events else None

    runs = rig.wait_until(runs_once_all_ran, what="the windows to close", timeout=300, interval=1)
    if sorted(each for run in runs for each in run) != sorted(record_ids):
        raise rig.RigError("The windows' runs do not hold each ID exactly once.")
    if keys > 1 and len(runs) != keys:
        raise rig.RigError(f"{keys} keys gave {len(runs)} runs.")
    return events / seconds


def _calls_for(windows: int, seed: int) -> float:
    """Calls to DynamoDB and Airflow, and wake-ups sent and received, all open at the same time."""
    gather = {"key": "{id}", "max_wait_seconds": _OPEN_SECONDS}
    world = World(configured(gather=gather, max_queued_runs=10**6), seed=seed)
    with world.running():
        for number in range(windows):
            world.queue.send(json.dumps({"record_id": f"ord_{number}"}))
        world.work_off(2 * _OPEN_SECONDS)
    if len(world.runs) != windows:
        raise rig.RigError(f"{windows} windows gave {len(world.runs)} runs.")
    wake_ups = world.wake_ups.sent + world.wake_ups.receives
    return world.dynamodb.calls.total() + wake_ups + world.pool.calls
