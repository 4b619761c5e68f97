"""Connects the trigger to AWS and to Airflow, in the way that its settings name."""

from collections.abc import Callable
from functools import partial

import boto3
from botocore.config import Config

from dagbell.airflow.auth import SESSION_OPENERS, SignIn
from dagbell.airflow.client import Airflow
from dagbell.airflow.mwaa import mwaa_session
from dagbell.airflow.secret import read_secret, secret_region
from dagbell.airflow.transport import Transport
from dagbell.contract.settings import TriggerSettings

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
