"""Connects to a table of arrivals, and waits in the triggerer until records have arrived."""

import threading
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async
from botocore.config import Config

from dagbell.core.errors import ConfigError
from dagbell_airflow.arrivals.table import Look, missing_ids
from dagbell_airflow.arrivals.watching import watch

# Threads of our own, so that a slow AWS holds up neither the loop nor other kinds of trigger.
_THREADS = ThreadPoolExecutor(8, thread_name_prefix="dagbell")
_CONNECTING = threading.Lock()
_SECONDS_TO_KEEP_A_CLIENT = 300  # A changed connection takes effect after this long.
# By default boto3 would try DynamoDB for ten minutes. The next look is the better retry.
_IMPATIENT = Config(
    connect_timeout=5, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 2}
)


class RecordsArrived(BaseTrigger):
    """Fires when the sensor should look again. The sensor alone decides how the task ends."""

    def __init__(
        self,
        *,
        aws_conn_id: str | None,
        record_ids: list[str],
        since: float | None,
        interval: float,
        until: float,
    ) -> None:
        super().__init__()
        self.aws_conn_id = aws_conn_id
        self.record_ids = record_ids
        self.since = since
        self.interval = interval
        self.until = until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("aws_conn_id", "record_ids", "since", "interval", "until")
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        look = sync_to_async(self._missing, thread_sensitive=False, executor=_THREADS)
        await watch(look, self.record_ids, interval=self.interval, until=self.until)
        yield TriggerEvent({"status": "look"})

    def _missing(self, record_ids: Sequence[str]) -> list[str]:
        with _CONNECTING:
            look = _shared(self.aws_conn_id, time.time() // _SECONDS_TO_KEEP_A_CLIENT)
        return look(record_ids, self.since)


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


@lru_cache(maxsize=32)
def _shared(aws_conn_id: str | None, _period: float) -> Look:
    """A connection's triggers share a client, as each would take megabytes and a call to STS."""
    return connect(aws_conn_id)
