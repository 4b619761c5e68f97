"""One workflow in memory: its queue, Lambda's pollers, the real functions, and Airflow."""

import io
import json
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import boto3
from botocore.exceptions import ConnectionClosedError

from dagbell.contract.settings import TriggerSettings
from dagbell.reading.rules import ReadingRules
from dagbell.sqs.backoff import max_receive_count
from dagbell.trigger.delivery.packed.ledger import Ledger
from dagbell.trigger.handler import Trigger
from fakes.airflow import FakeAirflow
from fakes.ledger import MemoryLedger
from fakes.server import Request, Response
from simulation.faults import Faults, Faulty, FaultyLedger, FaultyPool, Killed
from simulation.queue import Json, MemoryQueue
from simulation.scheduler import Scheduler

NewLedger = Callable[[Callable[[], float]], Ledger]

DAG_ID = "strict_orders"

_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 10  # Each idle function looks this often.
_RATE_OF_DOUBLE_DELIVERY = 0.03  # For each message received.
_RATE_OF_LOST_DELETES = 0.02  # For each batch.


class World:
    """Time passes while `running` is entered and the caller sleeps. `faults` start switched off."""

    def __init__(
        self,
        *,
        seed: int = 1,
        has_ledger: bool = False,
        batch_sizes: Sequence[int] = (10,),
        new_ledger: NewLedger = MemoryLedger,
        **settings: Any,  # noqa: ANN401 (those of TriggerSettings)
    ) -> None:
        self.chance = random.Random(seed)
        self.scheduler = Scheduler()
        self.settings = _settings(ledger_table="ledger" if has_ledger else None, **settings)
        self.faults = Faults(self.chance, self.scheduler)
        self.queue = MemoryQueue(
            self.scheduler.clock, self.chance, max_receive_count(self.settings.retry_hours)
        )
        self.airflow = FakeAirflow(version=3)
        self.pool = FaultyPool(self._answer, self.faults)
        self.runs: list[tuple[float, list[str]]] = []  # When each was created, and its IDs.
        self.log = LineCounter()
        self.is_polling = True
        self._batch_sizes = batch_sizes
        self._ledger = new_ledger(self.scheduler.clock)

    @contextmanager
    def running(self, runs_a_second: float) -> Iterator[None]:
        """Airflow takes this many runs a second out of its backlog."""
        with self._in_place_of_the_real_one(), self.log.counting():
            self.scheduler.start(lambda: self._execute(runs_a_second))
            for _ in range(self.settings.max_concurrency):
                self.scheduler.start(self._poll, after=self.chance.random())
            try:
                yield
            finally:
                self.scheduler.end()

    def work_off(self, patience_seconds: float) -> None:
        end = self.scheduler.now + patience_seconds
        while self.queue.messages and self.scheduler.now < end:
            self.scheduler.sleep(_POLL_SECONDS)

    def _execute(self, runs_a_second: float) -> None:
        dag, tick = self.airflow.dags[DAG_ID], max(1 / runs_a_second, 0.5)
        while True:
            self.scheduler.sleep(tick)
            dag.executed = min(len(dag.runs), dag.executed + round(runs_a_second * tick))

    def _poll(self) -> None:
        function = None
        while True:
            limit = self.chance.choice(self._batch_sizes)
            records = self.queue.receive(limit) if self.is_polling else []
            if not records:
                self.scheduler.sleep(_POLL_SECONDS)
                continue
            function = function or self._new_function()
            try:
                self._invoke(function, records)
            except Killed:
                function = None

    def _new_function(self) -> Trigger:
        clock, sleep = self.scheduler.clock, self.scheduler.sleep
        return Trigger(self.settings, clock=clock, jitter=self.chance.random, sleep=sleep)

    def _call(self, function: Trigger, event: Json) -> Json:
        context: Any = SimpleNamespace(
            aws_request_id="soak", get_remaining_time_in_millis=lambda: _TIMEOUT_SECONDS * 1000
        )
        return function(event, context)

    def _invoke(self, function: Trigger, records: list[Json]) -> None:
        for record in records:
            if not self.settings.fifo and self.faults.strikes(
                "messages left visible in flight", _RATE_OF_DOUBLE_DELIVERY
            ):
                self.queue.hide(record["messageId"], 0)
        reply = self._call(function, {"Records": records})
        self.scheduler.sleep(0.02)
        if not self.faults.strikes("batches whose deletes were lost", _RATE_OF_LOST_DELETES):
            failed = {each["itemIdentifier"] for each in reply["batchItemFailures"]}
            for record in records:
                if record["messageId"] not in failed:
                    self.queue.delete(record["messageId"])

    def _answer(self, request: Request) -> Response:
        response = self.airflow.answer(request)
        self.airflow.requests.clear()
        if len(self.airflow.dags[DAG_ID].runs) > len(self.runs):
            self.runs.append((self.scheduler.now, request.json()["conf"]["record_ids"]))
        return response

    @contextmanager
    def _in_place_of_the_real_one(self) -> Iterator[None]:
        login = json.dumps({"username": self.airflow.username, "password": self.airflow.password})
        lost = ConnectionClosedError(endpoint_url="memory")
        clients = {
            "secretsmanager": SimpleNamespace(get_secret_value=lambda **_: {"SecretString": login}),
            "sqs": Faulty(self.queue, "SQS", self.faults, lost),
            "dynamodb": Faulty(_NotesTable(), "notes", self.faults, lost),
        }
        ledger = FaultyLedger(self._ledger, self.faults)
        with (
            patch("boto3.client", lambda service, *_, **__: clients[service]),
            patch("dagbell.trigger.handler.connect_to_dynamodb", lambda: boto3.client("dynamodb")),
            patch("dagbell.trigger.delivery.packed.ledger.DynamoLedger", lambda *_: ledger),
            patch("urllib3.PoolManager", lambda **_: self.pool),
        ):
            yield


class _NotesTable:
    def __init__(self) -> None:
        self._items: dict[str, Json] = {}

    def put_item(self, **request: Json) -> Json:
        self._items[request["Item"]["key"]["S"]] = request["Item"]
        return {}

    def batch_get_item(self, **request: Json) -> Json:
        keys = (each["key"]["S"] for each in request["RequestItems"]["notes"]["Keys"])
        return {"Responses": {"notes": [self._items[key] for key in keys if key in self._items]}}


class LineCounter(io.StringIO):
    """Counts the function's log lines, its metrics' lines included, and keeps none."""

    lines = 0

    def write(self, text: str) -> int:
        self.lines += text.count("\n")
        return len(text)

    def filter(self, _: logging.LogRecord) -> bool:
        self.lines += 1
        return False

    @contextmanager
    def counting(self) -> Iterator[None]:
        logger = logging.getLogger("dagbell")
        logger.addFilter(self)
        try:
            with redirect_stdout(self):
                yield
        finally:
            logger.removeFilter(self)


def _settings(**chosen: Any) -> TriggerSettings:  # noqa: ANN401
    usual: dict[str, Any] = {
        "name": "simulation",
        "workflow": "orders",
        "dag_id": DAG_ID,
        "auth": "password",
        "url": "http://127.0.0.1",
        "secret": "airflow",
        "queue_url": "queue",
        "dead_letter_queue_url": "dead-letters",
        "notes_table": "notes",
        "fifo": False,
        "max_ids_per_run": 1000,
        "max_queued_runs": 500,
        "max_concurrency": 4,
        "retry_hours": 96,
        "rules": ReadingRules(),
    }
    return TriggerSettings(**usual | chosen)
