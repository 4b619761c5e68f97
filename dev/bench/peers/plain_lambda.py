"""The Lambda that teams write for themselves: one run for each batch, and no ledger."""

import json
import os
from typing import Any

import boto3
import urllib3

URL, DAG_ID = os.environ["AIRFLOW_URL"], os.environ["DAG_ID"]

http = urllib3.PoolManager()
secret = boto3.client("secretsmanager").get_secret_value(SecretId=DAG_ID)["SecretString"]
token = http.request("POST", f"{URL}/auth/token", json=json.loads(secret)).json()["access_token"]


def handler(event: dict[str, Any], _context: object) -> dict[str, object]:
    record_ids = [json.loads(each["body"])["record_id"] for each in event["Records"]]
    reply = http.request(
        "POST",
        f"{URL}/api/v2/dags/{DAG_ID}/dagRuns",
        json={"logical_date": None, "conf": {"record_ids": record_ids}},
        headers={"Authorization": f"Bearer {token}"},
        retries=urllib3.Retry(1, allowed_methods=None),  # Airflow closes an idle connection.
    )
    if "dag_run_id" not in reply.json():
        raise RuntimeError(reply.status)
    return {"batchItemFailures": []}
