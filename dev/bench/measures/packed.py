"""A backlog of single-ID messages, until tasks have seen every ID."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import rig
from bench.comparison import Comparison, take_turns
from bench.load import body_of, new_ids, warm_up
from bench.stage import Stage
from rig.poller import poller_for
from rig.queues import Queue

_MESSAGES = 10_000


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    workflow = stage.deployment.workflow("packed")
    with poller_for(stage.aws, stage.deployment, "packed") as poller:
        warm_up(poller)
        stage.wait_until_idle(workflow.dag_id)
        rates = take_turns(
            {
                "dagbell": lambda: _rate(stage, workflow.queue, workflow.dag_id, poller.polling),
                "sensor": lambda: _rate(
                    stage, stage.sensor_queue, "sensor", lambda: _sensing(stage)
                ),
            },
            rounds,
        )
    yield Comparison(
        title=f"{_MESSAGES:,} messages, packed, until tasks have seen them",
        unit="messages/s",
        ours=rates["dagbell"],
        against="one serial SqsSensor",
        theirs=rates["sensor"],
        at_least=3,
    )


def _rate(
    stage: Stage, queue: Queue, dag_id: str, consuming: Callable[[], AbstractContextManager[None]]
) -> float:
    stage.forget_runs(dag_id)
    record_ids = new_ids(_MESSAGES)
    queue.send_all(map(body_of, record_ids))
    with consuming():
        # The clock waits for the first receive, so that the sensor's start-up does not count.
        rig.wait_until(
            lambda: int(queue.attributes()["ApproximateNumberOfMessages"]) < _MESSAGES,
            what="the first receive",
            interval=0.05,
        )
        began = time.time()
        rig.wait_until(
            lambda: _seen(stage, dag_id)[0] >= _MESSAGES,
            what=f"the tasks of {dag_id} to see every ID",
            timeout=600,
            interval=1,
        )
    seen = [each for ids in stage.airflow.received_ids(dag_id).values() for each in ids]
    if sorted(seen) != sorted(record_ids):
        raise rig.RigError(f"The tasks of {dag_id} did not see each ID exactly once.")
    return _MESSAGES / (_seen(stage, dag_id)[1] - began)


def _seen(stage: Stage, dag_id: str) -> tuple[int, float]:
    """How many IDs tasks have returned, and when the last of them did."""
    ((count, last),) = stage.airflow.query(
        "SELECT coalesce(sum(jsonb_array_length(value)), 0), "
        "coalesce(extract(epoch FROM max(timestamp)), 0) "
        f"FROM xcom WHERE dag_id = '{dag_id}' AND task_id = 'record_ids' AND key = 'return_value'"
    )
    return int(count), float(last)


@contextmanager
def _sensing(stage: Stage) -> Iterator[None]:
    stage.airflow.set_paused("sensor", paused=False)
    yield
    # Its next run may be waiting already, and would poke through everyone else's turn.
    stage.airflow.set_paused("sensor", paused=True)
    running = "SELECT 1 FROM task_instance WHERE dag_id = 'sensor' AND task_id = 'wait' AND state "
    if stage.airflow.query(running + "IN ('queued', 'running')"):
        stage.sensor_queue.send(body_of("release"))
    rig.wait_until(
        lambda: not stage.airflow.query(running + "IN ('queued', 'running')"),
        what="the sensor to end",
    )
    stage.aws.client("sqs").purge_queue(QueueUrl=stage.sensor_queue.url)
