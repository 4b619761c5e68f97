"""Waits in the triggerer until particular records have arrived."""

import threading
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from dagbell_airflow.arrivals.connection import connect
from dagbell_airflow.arrivals.table import Look
from dagbell_airflow.arrivals.watching import watch

# Threads of our own, so that a slow AWS holds up neither the loop nor other kinds of trigger.
_THREADS = ThreadPoolExecutor(8, thread_name_prefix="dagbell")
_CONNECTING = threading.Lock()
_SECONDS_TO_KEEP_A_CLIENT = 300  # A changed connection takes effect after this long.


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


@lru_cache(maxsize=32)
def _shared(aws_conn_id: str | None, _period: float) -> Look:
    """A connection's triggers share a client, as each would take megabytes and a call to STS."""
    return connect(aws_conn_id)
