"""Waits in the triggerer until a queue has messages. It never receives one."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.providers.amazon.aws.hooks.sqs import SqsHook
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from dagbell_airflow.inbox import has_messages


class MessagesWaiting(BaseTrigger):
    """Fires when the queue has messages, or at `until` so that the sensor can time out."""

    def __init__(
        self, *, aws_conn_id: str | None, queue_url: str, interval: float, until: float
    ) -> None:
        super().__init__()
        self.aws_conn_id = aws_conn_id
        self.queue_url = queue_url
        self.interval = interval
        self.until = until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("aws_conn_id", "queue_url", "interval", "until")
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        sqs = await sync_to_async(lambda: SqsHook(self.aws_conn_id).conn)()
        while (seconds_left := self.until - time.time()) > 0:
            # Sleep first, because the sensor has just looked and SQS's count can lag by a minute.
            await asyncio.sleep(min(self.interval, seconds_left))
            if await asyncio.to_thread(has_messages, sqs, self.queue_url):
                break
        yield TriggerEvent({"status": "look"})
