"""What people use without dagbell, tuned for speed. Airflow loads this file."""

import json
import os
from datetime import UTC, datetime
from typing import Any

from airflow.providers.amazon.aws.sensors.sqs import SqsSensor
from airflow.providers.amazon.aws.triggers.sqs import SqsSensorTrigger
from airflow.sdk import DAG, Asset, AssetWatcher, task

# It pokes in its worker, as deferring would add a trip through the triggerer to each run.
SENSING = {"sqs_queue": os.environ["SENSOR_QUEUE_URL"], "aws_conn_id": None, "max_messages": 10}


class IdsSensor(SqsSensor):
    """Returns the IDs itself, which spares the run a second task."""

    def execute(self, context: object) -> list[str]:
        self.record_ids: list[str] = []
        super().execute(context)
        return self.record_ids

    def poll_sqs(self, sqs_conn: object) -> dict[str, Any]:
        reply = super().poll_sqs(sqs_conn)
        bodies = (json.loads(each["Body"]) for each in reply.get("Messages", []))
        self.record_ids += [body["record_id"] for body in bodies]
        return reply


@task
def record_ids() -> list[str]:
    """Only the time at which it starts matters."""
    return []


def continuous_dag(dag_id: str) -> DAG:
    return DAG(
        dag_id,
        schedule="@continuous",
        start_date=datetime(2020, 1, 1, tzinfo=UTC),
        max_active_runs=1,
        is_paused_upon_creation=True,
    )


for dag_id, (tasks, receives) in json.loads(os.environ["SENSOR_DAGS"]).items():
    with continuous_dag(dag_id):
        for number in range(tasks):
            IdsSensor(
                task_id=f"wait_{number}",
                num_batches=receives,
                wait_time_seconds=0,
                poke_interval=1,
                **SENSING,
            )

with continuous_dag("listener"):
    SqsSensor(task_id="wait", wait_time_seconds=20, poke_interval=0, **SENSING) >> record_ids()

trigger = SqsSensorTrigger(
    sqs_queue=os.environ["WATCHER_QUEUE_URL"],
    aws_conn_id=None,
    waiter_delay=0,
    wait_time_seconds=20,
    max_messages=10,
)
with DAG(
    "watcher",
    schedule=[Asset("queue", watchers=[AssetWatcher(name="queue", trigger=trigger)])],
    is_paused_upon_creation=False,
):
    record_ids()
