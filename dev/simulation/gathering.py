"""A world whose workflow gathers: it also has a table of windows, wake-ups and the watch."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import boto3
from botocore.exceptions import ConnectionClosedError

from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import WatchEvent
from dagbell.reading.shaping import Shaping
from dagbell.trigger.handler import Trigger
from fakes.dynamodb import MemoryTable
from simulation.faults import Faulty, Killed
from simulation.queue import Json, MemoryQueue
from simulation.world import DAG_ID, World

_WAKE_UPS = "wake-ups"
_EXECUTOR_SECONDS = 5
_WATCH_SECONDS = 300
_LATEST_LANDING_SECONDS = 60
_LOST = ConnectionClosedError(endpoint_url="memory")


class GatheringWorld(World):
    """`seconds_to_run` says how long each run takes, by its record IDs."""

    def __init__(self, shaping: Shaping, **options: Any) -> None:  # noqa: ANN401 (those of World)
        super().__init__(
            shaping=shaping, windows_table="windows", wake_up_queue_url=_WAKE_UPS, **options
        )
        self.table = MemoryTable()
        self.wake_ups = MemoryQueue(self.scheduler.clock, self.chance, max_receives=10**9)
        self.seconds_to_run: Callable[[Sequence[str]], float] = lambda _: 1
        self.ends: list[float] = []  # When each of `runs` ends.
        self.wake_ups_sent = 0
        self.tags: dict[str, str] = {}  # Those of the dead-letter queue, where a pause is noted.

    @contextmanager
    def running(self, runs_a_second: float = math.inf) -> Iterator[None]:
        with super().running(runs_a_second), self._with_own_clients():
            for turn in range(self.settings.max_concurrency):
                self.scheduler.start(partial(self._poll_wake_ups, turn))
            self.scheduler.start(self._watch, after=_WATCH_SECONDS)
            yield

    def work_off(self, patience_seconds: float) -> None:
        end = self.scheduler.now + patience_seconds
        while (self.queue.messages or self.table.indexed) and self.scheduler.now < end:
            self.scheduler.sleep(10)

    def call(self, event: Mapping[str, Any], function: Trigger | None = None) -> dict[str, Any]:
        return self._call(function or self._new_function(), dict(event))

    def _execute(self, runs_a_second: float) -> None:  # noqa: ARG002 (each run has its own time)
        dag, live = self.airflow.dags[DAG_ID], dict[str, int]()
        while True:
            self.scheduler.sleep(_EXECUTOR_SECONDS)
            if len(self.ends) < len(self.runs):
                names = list(dag.runs)
                for place in range(len(self.ends), len(self.runs)):
                    self.ends.append(self.scheduler.now + self.seconds_to_run(self.runs[place][1]))
                    live[names[place]] = place
                    dag.set_state(names[place], "running")
            for name in [n for n, place in live.items() if self.ends[place] <= self.scheduler.now]:
                dag.set_state(name, "success")
                del live[name]

    def _poll_wake_ups(self, turn: int) -> None:
        """Idle pollers take turns, so that one looks each second, near enough a long poll."""
        queue = WorkflowNames(self.settings.name, self.settings.workflow).wake_up_queue
        function = None
        while True:
            records = self.wake_ups.receive(10)
            if not records:
                pollers = self.settings.max_concurrency
                self.scheduler.sleep(pollers - (self.scheduler.now - turn) % pollers)
                continue
            for record in records:
                record["eventSourceARN"] = f"arn:aws:sqs:eu-west-1:123456789012:{queue}"
                if self.faults.strikes("wake-ups delivered twice", 0.05):
                    self.wake_ups.hide(record["messageId"], 0)
            function = function or self._new_function()
            try:
                reply = self.call({"Records": records}, function)
            except Killed:
                function = None
                continue
            kept = {each["itemIdentifier"] for each in reply["batchItemFailures"]}
            for key in (each["messageId"] for each in records):
                if key not in kept or self.faults.strikes("wake-ups lost", 0.02):
                    self.wake_ups.delete(key)

    def _watch(self) -> None:
        while self.settings.watch_minutes:
            with suppress(Killed):
                self.call(asdict(WatchEvent()))
            self.scheduler.sleep(_WATCH_SECONDS)

    @contextmanager
    def _with_own_clients(self) -> Iterator[None]:
        usual = boto3.client
        sqs = SimpleNamespace(
            send_message_batch=self._send,
            change_message_visibility_batch=self._hide,
            get_queue_attributes=self._depth,
            list_queue_tags=lambda **_: {"Tags": self.tags},
        )
        dynamodb = Faulty(self.table, "ledger", self.faults, _LOST)
        vars(dynamodb).update(
            exceptions=self.table.exceptions,
            transact_write_items=partial(self._perhaps_late, dynamodb.transact_write_items),
        )
        own = {"sqs": Faulty(sqs, "SQS", self.faults, _LOST), "dynamodb": dynamodb}
        with patch("boto3.client", lambda service, *_, **__: own.get(service) or usual(service)):
            yield

    def _perhaps_late(self, write: Callable[..., Json], **request: list[Json]) -> Json:
        if not self.faults.strikes("transactions that timed out and landed later", 0.005):
            return write(**request)

        def land() -> None:
            with suppress(self.table.exceptions.TransactionCanceledException):
                self.table.transact_write_items(**request)

        self.scheduler.start(land, after=self.chance.uniform(0, _LATEST_LANDING_SECONDS))
        raise _LOST

    def _send(self, **request: Any) -> Json:  # noqa: ANN401
        if request["QueueUrl"] != _WAKE_UPS:
            return self.queue.send_message_batch(**request)
        for entry in request["Entries"]:
            self.wake_ups_sent += 1
            for _ in range(1 + self.faults.strikes("wake-ups doubled", 0.05)):
                self.wake_ups.send(entry["MessageBody"])
                self.wake_ups.hide(next(reversed(self.wake_ups.messages)), entry["DelaySeconds"])
        return {"Successful": request["Entries"]}

    def _hide(self, **request: Any) -> Json:  # noqa: ANN401
        queue = self.wake_ups if request["QueueUrl"] == _WAKE_UPS else self.queue
        return queue.change_message_visibility_batch(**request)

    def _depth(self, **_: object) -> Json:
        now = self.scheduler.now
        ready = sum(each.visible_at <= now for each in self.wake_ups.messages.values())
        counts = {"": ready, "NotVisible": len(self.wake_ups.messages) - ready}
        return {"Attributes": {f"ApproximateNumberOfMessages{k}": n for k, n in counts.items()}}
