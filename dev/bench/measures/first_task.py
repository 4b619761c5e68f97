"""One message on an idle queue, from its sending until the first task that works on it starts."""

import random
import time
from collections.abc import Iterator
from functools import partial

import rig
from bench.comparison import Comparison, round_medians
from bench.load import warm_up
from bench.moments import milliseconds_until
from bench.rivals import listening, plain_lambda
from bench.stage import Stage
from rig.poller import Poller, poller_for
from rig.queues import Queue

_KEY = "unpacked"
_SAMPLES = 5
_REST_SECONDS = (2, 3)  # The watcher and the sensor need time to start listening again.


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    workflow, chance = stage.deployment.workflow(_KEY), random.Random(0)

    def milliseconds(queue: Queue, dag_id: str) -> float:
        time.sleep(chance.uniform(*_REST_SECONDS))
        task = f"task_instance WHERE dag_id = '{dag_id}' AND task_id = 'record_ids'"
        taken = milliseconds_until(stage, queue, f"SELECT start_date AS at FROM {task}")
        rig.wait_until(
            lambda: not stage.airflow.query(f"SELECT 1 FROM {task} AND state = 'running'"),
            what="the task to end",
        )
        return taken

    def through(poller: Poller) -> float:
        with poller.polling():
            return milliseconds(workflow.queue, workflow.dag_id)

    with (
        stage.airflow.triggerer(),
        listening(stage),
        poller_for(stage.aws, stage.deployment, _KEY) as ours,
        poller_for(stage.aws, stage.deployment, _KEY, partial(plain_lambda, stage, _KEY)) as plain,
    ):
        rivals = {
            "AssetWatcher": partial(milliseconds, stage.watcher_queue, "watcher"),
            "SqsSensor, in a worker slot": partial(milliseconds, stage.sensor_queue, "listener"),
            "plain Lambda": partial(through, plain),
        }
        warm_up(ours.functions)
        warm_up(plain.functions)
        rivals["AssetWatcher"]()  # The triggerer is then up.
        figures = round_medians({"dagbell": partial(through, ours), **rivals}, rounds, _SAMPLES)
    for rival in rivals:
        yield Comparison(
            title="Publish to first task started",
            unit="ms",
            ours=figures["dagbell"],
            against=rival,
            theirs=figures[rival],
        )
