"""The least that can start a run: one POST on a kept-alive connection."""

import json
import uuid
from http import HTTPStatus

import urllib3

from bench.stage import Stage
from rig import ApiError


class BareClient:
    """Signs in as the workflow's user or one like it, whose permissions take as long to check."""

    def __init__(self, stage: Stage, key: str, connections: int = 1, secret_id: str = "") -> None:
        self._pool = urllib3.PoolManager(maxsize=connections, retries=False, timeout=60)
        url, dag_id = stage.airflow.url, stage.deployment.workflow(key).dag_id
        secret = stage.aws.client("secretsmanager").get_secret_value(SecretId=secret_id or dag_id)
        login = self._pool.request(
            "POST", f"{url}/auth/token", json=json.loads(secret["SecretString"])
        )
        self._headers = {"Authorization": f"Bearer {login.json()['access_token']}"}
        self._runs_url = f"{url}/api/v2/dags/{dag_id}/dagRuns"

    def start_run(self, body: str) -> None:
        run = {
            "dag_run_id": uuid.uuid4().hex,
            "logical_date": None,
            "conf": {"record_ids": [json.loads(body)["record_id"]]},
        }
        reply = self._pool.request("POST", self._runs_url, json=run, headers=self._headers)
        if reply.status != HTTPStatus.OK:
            raise ApiError("The bare client's POST", reply.status, reply.data.decode())
