"""What people use without dagbell, tuned for speed. Airflow loads this file."""

import json
import os
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from airflow.providers.amazon.aws.sensors.sqs import SqsSensor
from airflow.providers.amazon.aws.triggers.sqs import SqsSensorTrigger
from airflow.providers.amazon.aws.utils import sqs as sqs_utils
from airflow.sdk import DAG, Asset, AssetWatcher, task

# It pokes in its worker, as deferring would add a trip through the triggerer to each run.
SENSING = {"sqs_queue": os.environ["SENSOR_QUEUE_URL"], "aws_conn_id": None, "max_messages": 10}


class IdsSensor(SqsSensor):
    """Returns the IDs itself, which spares the run a second task."""

    def execute(self, context: object) -> list[str]:
        if self.params["is_light"]:  # Each task has a process of its own.
            os.environ["AWS_ENDPOINT_URL_SQS"] = os.environ["LIGHT_SQS_URL"]
        if self.params["is_lean"]:
            self._log = sqs_utils.log = SimpleNamespace(info=lambda *_: None)
            context = {"ti": SimpleNamespace(xcom_push=lambda **_: None)}
        self.record_ids: list[str] = []
        self.poke(context)
        self._log = None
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


for dag_id, shape in json.loads(os.environ["SENSOR_DAGS"]).items():
    with DAG(dag_id, schedule=None, is_paused_upon_creation=False):
        for number in range(shape["tasks"]):
            IdsSensor(
                task_id=f"wait_{number}",
                num_batches=shape["receives"],
                wait_time_seconds=0,
                params=shape,
                **SENSING,
            )

with DAG(
    "listener",
    schedule="@continuous",
    start_date=datetime(2020, 1, 1, tzinfo=UTC),
    max_active_runs=1,
    is_paused_upon_creation=True,
):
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
