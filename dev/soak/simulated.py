"""The big pass: the real handler's code, with Airflow, the ledger, SQS and time simulated."""

import json
import logging
import os
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from dagbell.contract.settings import TriggerSettings
from dagbell.reading.rules import ReadingRules
from dagbell.trigger.delivery.ledger import Ledger
from dagbell.trigger.handler import Trigger
from fakes.airflow import FakeAirflow
from fakes.ledger import MemoryLedger
from fakes.server import Request, Response
from soak.faults import Faults, FaultyLedger, FaultyPool, Killed, faulty_sqs
from soak.memory_queue import Json, MemoryQueue
from soak.tally import Tally, tally
from soak.traffic import bodies_to_send, make_events

NewLedger = Callable[[Callable[[], float]], Ledger]

_DAG_ID = "strict_orders"
_CONCURRENCY = 4
_TIMEOUT_SECONDS = 60
_PATIENCE_SECONDS = 24 * 3600  # What has no run this long after the last send counts as lost.
_SHARE_REFUSED = 0.001
_OUTAGE_RATE = 0.005  # For each turn.
_RATE_OF_DOUBLE_DELIVERY = 0.03  # For each message received.
_RATE_OF_LOST_DELETES = 0.02  # For each batch.


def simulate(count: int, seed: int, *, pack: bool, new_ledger: NewLedger = MemoryLedger) -> Tally:
    chance = random.Random(seed)
    events = make_events(count, chance, share_refused=_SHARE_REFUSED)
    world = _World(chance, new_ledger, pack=pack)
    with world.in_place_of_the_real_one(), _silence():
        world.work_off(deque(bodies_to_send(events, chance)))
    runs = [run["conf"]["record_ids"] for run in world.airflow.runs(_DAG_ID)]
    return tally(events, runs, world.queue.dead_bodies, world.faults.counts)


class _World:
    def __init__(self, chance: random.Random, new_ledger: NewLedger, *, pack: bool) -> None:
        self._chance = chance
        self._now = self._outage_ends_at = 0.0
        self._batch_sizes = (3, 10, 30, 100, 300, 1000) if pack else (1, 5, 10, 10)
        self._settings = _settings(pack=pack)
        self._ledger = new_ledger(self._clock)
        self._idle: list[Trigger | None] = [None] * _CONCURRENCY  # None will start cold.
        self.queue = MemoryQueue(self._clock, chance)
        self.faults = Faults(chance, self._invoke)
        self.airflow = FakeAirflow(version=3)
        self.airflow.interfere = self._answer_of_an_outage

    @contextmanager
    def in_place_of_the_real_one(self) -> Iterator[None]:
        login = json.dumps({"username": self.airflow.username, "password": self.airflow.password})
        clients = {
            "secretsmanager": SimpleNamespace(get_secret_value=lambda **_: {"SecretString": login}),
            "sqs": faulty_sqs(self.queue, self.faults),
            "dynamodb": None,
        }
        ledger, pool = (
            FaultyLedger(self._ledger, self.faults),
            FaultyPool(self.airflow, self.faults),
        )
        with (
            patch("boto3.client", lambda service, *_, **__: clients[service]),
            patch("dagbell.trigger.handler.DynamoLedger", lambda *_: ledger),
            patch("urllib3.PoolManager", lambda **_: pool),
        ):
            yield

    def work_off(self, unsent: deque[str]) -> None:
        last_sent_at, dag = self._now, self.airflow.dags[_DAG_ID]
        while (unsent or self.queue) and self._now - last_sent_at < _PATIENCE_SECONDS:
            # The queue is kept short, or each receive would spend its time looking through it.
            for _ in range(min(len(unsent), 1000 - len(self.queue), max(self._batch_sizes))):
                self.queue.send(unsent.popleft())
                last_sent_at = self._now
            if not self._is_down and self.faults.strikes("Airflow outages", _OUTAGE_RATE):
                self._outage_ends_at = self._now + self._chance.uniform(10, 600)
            if not self._invoke():
                self._now += 10
            dag.executed = min(len(dag.runs), dag.executed + 10)

    def _invoke(self) -> bool:
        """False if there is no free function, or nothing for it to do."""
        records = self.queue.receive(self._chance.choice(self._batch_sizes)) if self._idle else []
        if not records:
            return False
        self._note_redeliveries(records)
        # Now and then long enough for the claims of an overtaken function to look abandoned.
        self._now += self._chance.choices([1, 25], [9, 1])[0]
        function = self._idle.pop() or Trigger(
            self._settings, clock=self._clock, jitter=self._chance.random
        )
        context: Any = SimpleNamespace(
            aws_request_id="soak", get_remaining_time_in_millis=lambda: _TIMEOUT_SECONDS * 1000
        )
        try:
            reply = function({"Records": records}, context)
        except Killed:
            self._idle.append(None)
            return True
        self._idle.append(function)
        if not self.faults.strikes("batches whose deletes were lost", _RATE_OF_LOST_DELETES):
            failed = {each["itemIdentifier"] for each in reply["batchItemFailures"]}
            for message_id in {record["messageId"] for record in records} - failed:
                self.queue.delete(message_id)
        return True

    def _note_redeliveries(self, records: list[Json]) -> None:
        for record in records:
            if record["attributes"]["ApproximateReceiveCount"] != "1":
                self.faults.counts["redeliveries, regrouped"] += 1
            if self.faults.strikes("messages left visible in flight", _RATE_OF_DOUBLE_DELIVERY):
                self.queue.show_again(record["messageId"])

    def _clock(self) -> float:
        return self._now

    @property
    def _is_down(self) -> bool:
        return self._now < self._outage_ends_at

    def _answer_of_an_outage(self, _: Request) -> Response | None:
        return Response(503) if self._is_down else None


def _settings(*, pack: bool) -> TriggerSettings:
    return TriggerSettings(
        name="soak",
        workflow="orders",
        dag_id=_DAG_ID,
        auth="password",
        url="http://127.0.0.1",
        secret="airflow",
        queue_url="queue",
        dead_letter_queue_url="dead-letters",
        fifo=False,
        max_ids_per_run=250,  # So that a large batch makes several packs.
        ledger_table="ledger" if pack else None,
        max_queued_runs=50,
        max_concurrency=_CONCURRENCY,
        retry_hours=96,
        rules=ReadingRules(),
    )


@contextmanager
def _silence() -> Iterator[None]:
    """Of the function's log lines and metrics."""
    logging.disable()
    try:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            yield
    finally:
        logging.disable(logging.NOTSET)
