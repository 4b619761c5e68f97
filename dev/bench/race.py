"""One contender's turn at a backlog of single-ID messages, until tasks have returned every ID."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import rig
from bench.cpu import cpu_seconds
from bench.load import body_of, new_ids, warm_up
from bench.rivals import sensing
from bench.stage import Stage
from rig.poller import StartFunction, poller_for
from rig.queues import Queue

MESSAGES = 10_000


@dataclass(frozen=True)
class Contender:
    queue: Queue
    dag_ids: Sequence[str]  # The ceiling has none, and is timed until its queue is empty.
    consuming: Callable[[], AbstractContextManager[None]]
    functions: Sequence[rig.Function] = ()


@dataclass(frozen=True)
class Turn:
    rate: float
    cpu: dict[str, float]  # Seconds, by who spent them.


def sensors(stage: Stage, dag_ids: Sequence[str]) -> Contender:
    return Contender(stage.sensor_queue, dag_ids, lambda: sensing(stage, dag_ids))


@contextmanager
def lambdas(
    stage: Stage,
    key: str,
    other_code: StartFunction | None = None,
) -> Iterator[Contender]:
    workflow = stage.deployment.workflow(key)
    with poller_for(stage.aws, stage.deployment, key, other_code) as poller:
        warm_up(poller)
        stage.wait_until_idle(workflow.dag_id)
        yield Contender(workflow.queue, [workflow.dag_id], poller.polling, poller.functions)


def race(stage: Stage, contender: Contender) -> Turn:
    queue, record_ids = contender.queue, new_ids(MESSAGES)
    for dag_id in contender.dag_ids:
        stage.forget_runs(dag_id)
    queue.send_all(map(body_of, record_ids))
    before = _cpu(stage, contender)
    with contender.consuming():
        # The clock waits for the first receive, so that a sensor's start-up does not count.
        rig.wait_until(
            lambda: int(queue.attributes()["ApproximateNumberOfMessages"]) < MESSAGES,
            what="the first receive",
            interval=0.05,
        )
        began = time.time()
        ended = _wait_for_tasks(stage, contender) if contender.dag_ids else _wait_for_empty(queue)
        after = _cpu(stage, contender)
        if contender.dag_ids and _ids_returned(stage, contender) != sorted(record_ids):
            raise rig.RigError(f"The tasks of {contender.dag_ids} did not see each ID once.")
    return Turn(MESSAGES / (ended - began), {who: after[who] - before[who] for who in after})


def _cpu(stage: Stage, contender: Contender) -> dict[str, float]:
    return {
        "Airflow": cpu_seconds(stage.airflow.pids),
        "function": cpu_seconds(each.pid for each in contender.functions),
        "emulator": cpu_seconds([stage.aws.pid]),
        "poller": time.process_time(),
    }


def _wait_for_empty(queue: Queue) -> float:
    rig.wait_until(lambda: not queue.depth(), what="the queue to drain", timeout=300, interval=0.1)
    return time.time()


def _wait_for_tasks(stage: Stage, contender: Contender) -> float:
    """Returns when the last ID was returned, by Airflow's record."""
    ((last,),) = rig.wait_until(
        lambda: stage.airflow.query(
            f"SELECT extract(epoch FROM max(timestamp)) FROM {_results(contender)} "
            f"HAVING sum(jsonb_array_length(value)) >= {MESSAGES}"
        ),
        what=f"the tasks of {contender.dag_ids} to see every ID",
        timeout=600,
        interval=0.5,
    )
    return float(last)


def _ids_returned(stage: Stage, contender: Contender) -> list[str]:
    sql = f"SELECT jsonb_array_elements_text(value) FROM {_results(contender)}"
    return sorted(record_id for (record_id,) in stage.airflow.query(sql))


def _results(contender: Contender) -> str:
    return f"xcom WHERE key = 'return_value' AND dag_id IN ({str(list(contender.dag_ids))[1:-1]})"
