"""Connects the trigger to AWS and to Airflow, in the way that its settings name."""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config

from dagbell.airflow.auth import SESSION_OPENERS, SignIn
from dagbell.airflow.client import Airflow
from dagbell.airflow.mwaa import mwaa_session
from dagbell.airflow.secret import read_secret, secret_region
from dagbell.airflow.transport import Transport
from dagbell.contract.settings import TriggerSettings

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

# boto3's own defaults could wait for minutes, far past the end of the invocation.
QUICK_AWS = Config(
    connect_timeout=1, read_timeout=2, retries={"mode": "standard", "total_max_attempts": 2}
)


def connect_to_airflow(
    settings: TriggerSettings, transport: Transport, clock: Callable[[], float]
) -> Airflow:
    if settings.auth == "mwaa":
        mwaa = boto3.client("mwaa", config=QUICK_AWS)
        sign_in = SignIn(
            dict, lambda _: mwaa_session(transport, mwaa, settings.mwaa_environment), clock
        )
    else:
        secrets = boto3.client("secretsmanager", secret_region(settings.secret), config=QUICK_AWS)
        sign_in = SignIn(
            partial(read_secret, secrets, settings.secret),
            partial(SESSION_OPENERS[settings.auth], transport, settings.url),
            clock,
        )
    return Airflow(transport, sign_in, settings.dag_id, clock, settings.shaping.constants)


def connect_to_dynamodb() -> "DynamoDBClient":
    """A client that sends a transaction's items as they are, since they are DynamoDB's own JSON.

    boto3 would check and copy each field, which costs more than all else in a packed batch.
    """
    client = boto3.client("dynamodb", config=QUICK_AWS.merge(Config(parameter_validation=False)))
    hooks = client.meta.events
    hooks.register("before-parameter-build.dynamodb.TransactWriteItems", _take_items_out)
    hooks.register("before-call.dynamodb.TransactWriteItems", _put_items_back)
    return client


def _take_items_out(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    context["items"] = params.pop("TransactItems")


def _put_items_back(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    request = json.loads(params["body"]) | {"TransactItems": context.pop("items")}
    params["body"] = json.dumps(request, separators=(",", ":")).encode()
