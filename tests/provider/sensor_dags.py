"""DAGs for the provider's tests. They load on Airflow 3 and 2."""

# ruff: noqa: AIR311 (Airflow 2 has no other import)

import os
import signal
from pathlib import Path

from airflow import DAG
from airflow.providers.amazon.aws.sensors.sqs import SqsSensor

from dagbell import ConfigError
from dagbell_airflow import RecordIdSensor
from dagbell_airflow.compat import task


class DiesOnce(RecordIdSensor):
    def _settle_after_success(self, held):
        super()._settle_after_success(held)
        marker = Path(os.environ["DEATH_MARKER"])
        if not marker.exists():
            marker.touch()
            # Spares the test the visibility timeout. It fails if the message has been deleted.
            self._hook.conn.change_message_visibility(
                QueueUrl=self._url, ReceiptHandle=held[0].message.receipt, VisibilityTimeout=1
            )
            os.kill(os.getpid(), signal.SIGKILL)


def dag(dag_id):
    return DAG(dag_id, schedule=None, max_active_runs=20)


for mode in ("defer", "reschedule", "poke"):
    with dag(f"by_{mode}"):
        options = {} if mode == "defer" else {"mode": mode}
        RecordIdSensor(task_id="wait", aws_conn_id="dagbell_payments", poke_interval=2, **options)

with dag("crowd"):
    for n in range(10):
        options = {"mode": "reschedule"} if n % 2 else {}
        RecordIdSensor(
            task_id=f"wait_{n}", aws_conn_id="dagbell_idle", poke_interval=600, **options
        )

with dag("bystander"):
    task(lambda: ["ran"], task_id="work")()

with dag("dying"):
    DiesOnce(
        task_id="wait", aws_conn_id="dagbell_payments", poke_interval=2, retries=2, retry_delay=1
    )

try:
    RecordIdSensor(task_id="mistaken", id_path="id", match='op == "c"')
except ConfigError as error:
    refusal = str(error)
    with dag("mistaken"):
        task(lambda: [refusal], task_id="refusal")()

with dag("filtered"):
    RecordIdSensor(
        task_id="wait",
        aws_conn_id="dagbell_payments",
        mode="poke",
        poke_interval=2,
        id_path="id",
        match="op == 'c'",
        screen=False,
    )

with dag("stock"):
    SqsSensor(
        task_id="wait",
        sqs_queue=os.environ["STOCK_QUEUE"],
        aws_conn_id="dagbell_payments",
        poke_interval=1,
    )
