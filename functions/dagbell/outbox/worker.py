"""The relay wired to Spanner and SQS, for the scheduled function and the process alike."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import cache

import boto3
from botocore.config import Config

from dagbell.contract.shared_settings import RelaySettings
from dagbell.core.errors import SpannerError, silence_libraries
from dagbell.outbox.database import Database
from dagbell.outbox.leases import Leases
from dagbell.outbox.relay import Relay, idle_pause
from dagbell.outbox.telemetry import Telemetry
from dagbell.sqs.publisher import Publisher

_AWS = Config(
    connect_timeout=2, read_timeout=5, retries={"mode": "standard", "total_max_attempts": 2}
)
_SECONDS_BETWEEN_HEARTBEATS = 60


class Worker:
    def __init__(self, settings: RelaySettings, session: boto3.Session, *, federated: bool) -> None:
        silence_libraries()
        sqs = session.client("sqs", config=_AWS)
        self._leases = Leases(
            Database(settings.location, federated=federated), settings.lease_seconds
        )
        self._telemetry = Telemetry(settings)
        publisher_of = cache(lambda queue: Publisher(queue, client=sqs))
        self._relay = Relay(self._leases, settings.routes, publisher_of, self._telemetry.settled)

    def run_once(self, should_stop: Callable[[], bool]) -> Counter[str]:
        statuses = self._relay.work_off(should_stop)
        self._telemetry.heartbeat(self._leases.health())
        return statuses

    def run_until(self, stop: threading.Event) -> None:
        """Poll until stopped, even through a Spanner outage. The current lease is settled first."""
        idle_polls, heartbeat_at = 0, 0.0

        def should_pause() -> bool:
            return stop.is_set() or time.monotonic() >= heartbeat_at

        while not stop.is_set():
            try:
                if time.monotonic() >= heartbeat_at:
                    self._telemetry.heartbeat(self._leases.health())
                    heartbeat_at = time.monotonic() + _SECONDS_BETWEEN_HEARTBEATS
                found_work = bool(self._relay.work_off(should_pause))
            except SpannerError as error:
                self._telemetry.failed(error)
                found_work = False
            idle_polls = 0 if found_work else idle_polls + 1
            stop.wait(idle_pause(idle_polls))
