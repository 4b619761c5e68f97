"""How fast Airflow's API takes runs. The DAG is paused, so that no task competes with it."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import rig
from bench.bare_client import BareClient
from bench.comparison import Comparison, take_turns
from bench.load import new_bodies, seconds_to_drain, warm_up
from bench.stage import PAUSED_DAG, Stage
from rig.poller import poller_for

_MESSAGES = 320


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    queue = stage.deployment.workflow("paused").queue
    stage.forget_runs(PAUSED_DAG)
    with poller_for(stage.aws, stage.deployment, "paused") as poller:
        warm_up(poller.functions)
        concurrency = len(poller.functions)
        client = BareClient(stage, "paused", concurrency)

        def through_dagbell() -> float:
            queue.send_all(new_bodies(_MESSAGES))
            return _rate(stage, seconds_to_drain(poller, _MESSAGES))

        def directly() -> float:
            bodies, began = new_bodies(_MESSAGES), time.perf_counter()
            with ThreadPoolExecutor(concurrency) as threads:
                list(threads.map(client.start_run, bodies))
            return _rate(stage, time.perf_counter() - began)

        stage.forget_runs(PAUSED_DAG)
        rates = take_turns({"dagbell": through_dagbell, "bare": directly}, rounds)
    yield Comparison(
        title="Unpacked burst",
        unit="runs/s",
        ours=rates["dagbell"],
        against="a bare client",
        theirs=rates["bare"],
        at_least=0.9,
    )


def _rate(stage: Stage, seconds: float) -> float:
    if (runs := stage.count_runs(PAUSED_DAG)) != _MESSAGES:
        raise rig.RigError(f"{_MESSAGES} messages made {runs} runs.")
    stage.forget_runs(PAUSED_DAG)
    return runs / seconds
