"""Other code in a workflow's place, and the switch for Airflow's sensors."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import rig
from bench.load import body_of
from bench.stage import PEERS, Stage


def plain_lambda(stage: Stage, key: str, url: str = "") -> AbstractContextManager[rig.Function]:
    environment = {
        "AWS_ENDPOINT_URL": stage.aws.endpoint,
        "AIRFLOW_URL": url or stage.airflow.url,
        "DAG_ID": stage.deployment.workflow(key).dag_id,
    }
    return rig.running_function(PEERS, "plain_lambda.handler", environment)


def idle_lambda() -> AbstractContextManager[rig.Function]:
    return rig.running_function(PEERS, "only_boto3.handler")


@contextmanager
def sensing(stage: Stage, dag_ids: Sequence[str]) -> Iterator[None]:
    """Starts one run of each DAG."""
    for dag_id in dag_ids:
        stage.airflow.api("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": None})
    yield


@contextmanager
def listening(stage: Stage) -> Iterator[None]:
    """A sensor waits in a long poll, in one run after another."""
    stage.airflow.set_paused("listener", paused=False)
    yield
    # Its next run may have begun already, and would keep its slot.
    stage.airflow.set_paused("listener", paused=True)

    def release_one() -> bool:
        live = stage.airflow.query(
            "SELECT 1 FROM task_instance WHERE state IN ('queued', 'running')"
        )
        stage.sensor_queue.send_all([body_of("release")] * len(live))
        return not live

    rig.wait_until(release_one, what="the sensors to end", timeout=120, interval=0.5)
    stage.aws.client("sqs").purge_queue(QueueUrl=stage.sensor_queue.url)
