"""Other code in a workflow's place, and the switch for Airflow's sensors."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import rig
from bench.load import body_of
from bench.stage import PEERS, Stage
from dagbell.contract.settings import SETTINGS_VARIABLE
from rig.processes import scratch_folder
from rig.releases import unpack_release

_SETTINGS_THAT_0_1_0_LACKS = {"delivery", "notes_table", "shaping", "watch_minutes"}


def plain_lambda(stage: Stage, key: str) -> AbstractContextManager[rig.Function]:
    environment = {
        "AWS_ENDPOINT_URL": stage.aws.endpoint,
        "AIRFLOW_URL": stage.airflow.url,
        "DAG_ID": stage.deployment.workflow(key).dag_id,
    }
    return rig.running_function(PEERS, "plain_lambda.handler", environment)


def idle_lambda() -> AbstractContextManager[rig.Function]:
    return rig.running_function(PEERS, "only_boto3.handler")


@contextmanager
def first_release(stage: Stage, key: str) -> Iterator[rig.Function]:
    """The code of 0.1.0, with today's libraries and the workflow's queues and ledger."""
    environment = stage.deployment.workflow(key).environment()
    settings = json.loads(environment[SETTINGS_VARIABLE])
    known = {name: settings[name] for name in settings.keys() - _SETTINGS_THAT_0_1_0_LACKS}
    environment |= {SETTINGS_VARIABLE: json.dumps(known), "AWS_ENDPOINT_URL": stage.aws.endpoint}
    with scratch_folder("release") as folder:
        bundle = shutil.copytree(stage.deployment.bundle_folder(key), folder / "bundle")
        shutil.rmtree(bundle / "dagbell")
        shutil.move(unpack_release("0.1.0", folder) / "functions/dagbell", bundle)
        handler = "dagbell.trigger.handler.handler"
        with rig.running_function(bundle, handler, environment, timeout_seconds=60) as function:
            yield function


@contextmanager
def sensing(stage: Stage, dag_ids: Sequence[str]) -> Iterator[None]:
    for dag_id in dag_ids:
        stage.airflow.set_paused(dag_id, paused=False)
    yield
    # Their next runs may have begun already, and would poke through everyone else's turn.
    for dag_id in dag_ids:
        stage.airflow.set_paused(dag_id, paused=True)

    def release_one() -> bool:
        live = stage.airflow.query(
            "SELECT 1 FROM task_instance WHERE state IN ('queued', 'running')"
        )
        stage.sensor_queue.send_all([body_of("release")] * len(live))
        return not live

    rig.wait_until(release_one, what="the sensors to end", timeout=120, interval=0.5)
    stage.aws.client("sqs").purge_queue(QueueUrl=stage.sensor_queue.url)
