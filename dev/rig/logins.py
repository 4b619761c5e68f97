"""An Airflow user with the least that a workflow needs, and the secret that holds its login."""

import json
import uuid
from collections.abc import Iterable

from rig.airflow_api import AirflowApi
from rig.aws import Aws


def least_permissions(dag_id: str) -> list[tuple[str, str]]:
    return [
        ("can_edit", f"DAG:{dag_id}"),
        ("can_read", f"DAG:{dag_id}"),
        ("can_create", f"DAG Run:{dag_id}"),
        ("can_read", f"DAG Run:{dag_id}"),
    ]


def create_login(
    aws: Aws, airflow: AirflowApi, *, dag_id: str, secret: str, also: Iterable[tuple[str, str]] = ()
) -> None:
    """Add a user who can start this DAG and no other, and store the login as `secret`."""
    login = {"username": f"dagbell-{uuid.uuid4().hex[:8]}", "password": uuid.uuid4().hex}
    airflow.create_user(login["username"], login["password"], [*least_permissions(dag_id), *also])
    aws.client("secretsmanager").create_secret(Name=secret, SecretString=json.dumps(login))
