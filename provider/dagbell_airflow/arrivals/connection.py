"""Turns an Airflow connection into a way to look for arrivals."""

from functools import partial

from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
from botocore.config import Config

from dagbell.core.errors import ConfigError
from dagbell_airflow.arrivals.table import Look, missing_ids

# By default boto3 would try DynamoDB for ten minutes. The next look is the better retry.
_IMPATIENT = Config(
    connect_timeout=5, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 2}
)


def connect(aws_conn_id: str | None) -> Look:
    hook = AwsBaseHook(aws_conn_id, client_type="dynamodb")
    from_stack = hook.conn_config.extra_config.get("dagbell", {})
    if table := from_stack.get("arrivals_table"):
        hook.conn_config.botocore_config = _IMPATIENT.merge(hook.config)
        return partial(missing_ids, hook.conn, table)
    if "queue_url" in from_stack:
        raise ConfigError(
            f'Connection {aws_conn_id} is that of a workflow with mode = "sensor", which '
            'RecordIdSensor reads. RecordArrivalSensor needs one with mode = "arrivals".'
        )
    raise ConfigError(
        f"Connection {aws_conn_id} is missing, or names no table of arrivals. Make it from the "
        'AirflowConnection output of a workflow with mode = "arrivals".'
    )
