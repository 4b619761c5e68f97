"""A backlog on the emulated AWS, which shares two cores with Airflow and the functions."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import rig
from bench.comparison import Comparison
from bench.load import warm_up
from bench.race import OURS, PLAIN, SENSOR, Contender, contest, rates
from bench.rivals import plain_lambda, sensing
from bench.sensors import SHAPES_ON_SHARED_CORES
from bench.stage import PACKED, Stage
from rig.poller import poller_for
from rig.queues import Queue

_MESSAGES = 10_000
_BATCH_SIZES = (1000, 4000)  # The batching window closes a larger one early.


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    contenders = {}
    for shape in SHAPES_ON_SHARED_CORES:
        start = partial(sensing, stage, shape.dag_ids)
        consuming = partial(_consuming, stage.sensor_queue, start)
        contenders[f"{SENSOR}, {shape}"] = Contender(shape.dag_ids, consuming)
    with ExitStack() as stack:
        for size in _BATCH_SIZES:
            key, workflow = PACKED[size], stage.deployment.workflow(PACKED[size])
            for family, code in ((OURS, None), (PLAIN, partial(plain_lambda, stage, key))):
                poller = stack.enter_context(poller_for(stage.aws, stage.deployment, key, code))
                warm_up(poller.functions)
                consuming = partial(_consuming, workflow.queue, poller.polling)
                contender = Contender([workflow.dag_id], consuming, poller.functions)
                contenders[f"{family}, {size:,} a batch"] = contender
        stage.wait_until_idle(workflow.dag_id)
        stage.forget_runs(workflow.dag_id)
        print(f"\n{_MESSAGES:,} messages, with everything on the same cores:")
        turns = contest(stage, contenders, _MESSAGES, rounds)
    yield from (rates("On shared cores", turns, rival) for rival in (SENSOR, PLAIN))


@contextmanager
def _consuming(
    queue: Queue, start: Callable[[], AbstractContextManager[None]], bodies: Iterable[str]
) -> Iterator[float]:
    queue.send_all(bodies)
    with start():
        rig.wait_until(
            lambda: int(queue.attributes()["ApproximateNumberOfMessages"]) < _MESSAGES,
            what="the first receive",
            interval=0.05,
        )
        yield time.time()
