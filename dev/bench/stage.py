"""The one Airflow, emulator and deployment that all measures share."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import rig
from bench.light_aws import LightAws
from bench.sensors import SHAPES_ON_ONE_CORE, SHAPES_ON_SHARED_CORES
from fakes.server import serving
from rig.processes import scratch_folder
from rig.queues import Queue

PEERS = Path(__file__).parent / "peers"
PAUSED_DAG = "paused_orders"
FLOOR_SECRET = "floor"
PACKED = {size: f"packed-{size}" for size in (1000, 4000, 10_000)}  # By their largest batch.

_GATHER = '{ key = "{key}", quiet_seconds = 20, max_wait_seconds = 600 }'
# By key: the DAG, and every setting that is not the default.
_WORKFLOWS = {
    **{
        key: ("process_orders", f"pack = true\nmax_ids_per_run = {size}\nmax_concurrency = 10")
        for size, key in PACKED.items()
    },
    PACKED[1000]: ("process_orders", "pack = true"),
    "unpacked": ("process_invoices", ""),
    "taskless": ("contract_orders", ""),
    "paused": (PAUSED_DAG, ""),
    "paused-packed": (PAUSED_DAG, "pack = true"),
    "gathered": (PAUSED_DAG, f'id_format = "{{event}}.{{key}}"\ngather = {_GATHER}'),
    # Thousands of runs would take minutes, and no more memory than the first few.
    "soon-full": (PAUSED_DAG, "pack = true\nmax_queued_runs = 5"),
}
_SENSOR_DAGS = {
    dag_id: asdict(shape)
    for shape in (*SHAPES_ON_SHARED_CORES, *SHAPES_ON_ONE_CORE)
    for dag_id in shape.dag_ids
}


@dataclass(frozen=True)
class Stage:
    aws: rig.Aws
    airflow: rig.Airflow
    deployment: rig.Deployment
    sensor_queue: Queue
    watcher_queue: Queue
    floor_queue: Queue
    light: LightAws
    light_url: str

    def count_runs(self, dag_id: str, condition: str = "true") -> int:
        sql = f"SELECT count(*) FROM dag_run WHERE dag_id = '{dag_id}' AND {condition}"
        return int(self.airflow.query(sql)[0][0])

    def forget_runs(self, dag_id: str) -> None:
        """So that no contender inherits another's backlog."""
        self.airflow.query(f"DELETE FROM dag_run WHERE dag_id = '{dag_id}'")

    def wait_until_idle(self, dag_id: str) -> None:
        rig.wait_until(
            lambda: not self.count_runs(dag_id, "state IN ('queued', 'running')"),
            what=f"the runs of {dag_id} to end",
        )


@contextmanager
def set_stage(*, quick_sqs: bool) -> Iterator[Stage]:
    with ExitStack() as stack:
        aws = stack.enter_context(rig.running_aws(quick_sqs=quick_sqs))
        sensor, watcher, floor = (_new_queue(aws, name) for name in ("sensor", "watcher", "floor"))
        light = LightAws()
        light_url = stack.enter_context(serving(light.answer))
        airflow = stack.enter_context(
            rig.running_airflow(
                database="postgres",
                # Parsing the files again would take a core from whoever's turn it is. With few
                # slots, the scheduler would wait for its next loop while its core was idle.
                settings={
                    "dag_processor.min_file_process_interval": "3600",
                    "core.parallelism": "16",
                },
                env={
                    "AWS_ENDPOINT_URL": aws.endpoint,
                    "SENSOR_QUEUE_URL": sensor.url,
                    "LIGHT_SQS_URL": light_url,
                    "SENSOR_DAGS": json.dumps(_SENSOR_DAGS),
                    "WATCHER_QUEUE_URL": watcher.url,
                },
            )
        )
        shutil.copy(PEERS / "peer_dags.py", airflow.dags_folder)
        for dag_id in {dag_id for dag_id, _ in _WORKFLOWS.values()}:
            rig.create_login(aws, airflow, dag_id=dag_id, secret=dag_id)
        # Airflow caches what a user may do, so the floor must not warm that up for dagbell.
        rig.create_login(aws, airflow, dag_id=_WORKFLOWS["taskless"][0], secret=FLOOR_SECRET)
        folder = stack.enter_context(scratch_folder("bench"))
        deployment = rig.deploy(aws, _config(airflow.url), folder)
        for key in _WORKFLOWS:
            stack.enter_context(deployment.workflow(key).not_polling())
        rig.wait_until(
            lambda: airflow.query("SELECT 1 FROM dag WHERE dag_id = 'watcher'"),
            what="Airflow to parse the peers' DAGs",
        )
        yield Stage(aws, airflow, deployment, sensor, watcher, floor, light, light_url)


def _new_queue(aws: rig.Aws, name: str) -> Queue:
    sqs = aws.client("sqs")
    sqs.create_queue(QueueName=name)
    return Queue(sqs, name)


def _config(airflow_url: str) -> str:
    tables = (
        f'[workflows.{key}]\ndag_id = "{dag_id}"\nairflow.secret = "{dag_id}"\n{settings}'
        for key, (dag_id, settings) in _WORKFLOWS.items()
    )
    return "\n".join(['name = "bench"', "[airflow]", f'url = "{airflow_url}"', *tables, ""])
