"""One workflow in memory, as the stack would deploy it, with the real function and an Airflow."""

import json
import random
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from botocore.config import Config as ClientConfig

from dagbell.config import Config, parse_config
from dagbell.config.trigger_settings import batch_size, trigger_settings
from dagbell.contract.questions import WatchEvent
from dagbell.contract.settings import TriggerSettings
from dagbell.contract.tables import CLOSES_AT, UNFINISHED_INDEX
from dagbell.sqs.backoff import max_receive_count
from dagbell.sqs.dead_letters import MAX_QUEUED_BYTES, redriven
from dagbell.sqs.messages import Attribute, Message
from dagbell.trigger.handler import Trigger
from fakes.airflow import FakeAirflow
from fakes.dynamodb import FakeDynamoDB
from fakes.server import Request, Response
from fakes.sources import FakeEvents, FakeS3, FakeSns
from fakes.sqs import FakeSqs
from fakes.sqs_queue import Queue, Stored
from simulation.executor import Executor
from simulation.faults import Faults
from simulation.functions import EventSourceMapping, Function
from simulation.log import LineCounter
from simulation.network import AirflowPool, AwsClient
from simulation.scheduler import Scheduler

DAG_ID = "strict_orders"
WORKFLOW = "orders"

_WAKE_UPS_IN_A_BATCH = 10
_SECONDS_BETWEEN_LOOKS = 10


def configured(**workflow: object) -> Config:
    """A configuration with one workflow. Raises `ConfigError` if dagbell refuses those keys."""
    airflow = {"url": "http://127.0.0.1", "secret": "airflow"}
    workflows = {WORKFLOW: {"dag_id": DAG_ID} | workflow}
    return parse_config({"name": "simulation", "airflow": airflow, "workflows": workflows})


class World:
    """Time passes while `running` is entered and the caller sleeps. `faults` start switched off."""

    def __init__(
        self,
        config: Config,
        key: str = WORKFLOW,
        *,
        seed: int = 1,
        start: float = 0,
        airflow_version: int = 3,
    ) -> None:
        self.workflow = workflow = config.workflows[key]
        self.names = names = config.names_of(key)
        self.chance = random.Random(seed)
        self.scheduler = scheduler = Scheduler(start)
        self.faults = Faults(self.chance, scheduler)
        self.log = LineCounter()

        self.dynamodb = FakeDynamoDB(scheduler.clock)
        self.windows = self.dynamodb.add_table("windows", (UNFINISHED_INDEX, CLOSES_AT))
        self.arrivals = self.dynamodb.add_table("arrivals")
        self.dynamodb.add_table("ledger" if workflow.needs_ledger else "notes")
        self.sqs = sqs = FakeSqs(scheduler.clock, self.chance)
        self.dead_letters = sqs.add_queue(names.dead_letter_queue)
        self.queue = sqs.add_queue(
            names.queue,
            visibility_seconds=workflow.visibility_seconds,
            max_message_bytes=MAX_QUEUED_BYTES,
            dead_letters=self.dead_letters,
            max_receives=max_receive_count(workflow.retry_hours),
        )
        self.wake_ups = sqs.add_queue(
            names.wake_up_queue, visibility_seconds=workflow.visibility_seconds
        )

        self.s3, self.events, self.sns = FakeS3(), FakeEvents(), FakeSns(scheduler.clock)

        self.airflow = FakeAirflow(airflow_version, clock=scheduler.clock)
        self.dag = self.airflow.dags[DAG_ID]
        self.executor = Executor(self.dag, scheduler)
        self.pool = AirflowPool(self._send_to_airflow, self.faults)

        self.settings = self._settings(config)
        self.function = Function(self._new_handler, workflow.timeout_seconds, scheduler)
        self._mappings = [
            self._mapping(self.queue, batch_size(workflow), workflow.window_seconds),
            self._mapping(self.wake_ups, _WAKE_UPS_IN_A_BATCH, 0),
        ]

    @property
    def runs(self) -> list[tuple[float, list[str]]]:
        """When each was created, and its record IDs."""
        return [(e.queued_at, e.record_ids) for e in self.executor.executions if not e.is_rerun]

    @property
    def calls(self) -> int:
        """How many the functions have made, to AWS and to Airflow."""
        return self.dynamodb.calls.total() + self.sqs.calls.total() + self.pool.calls

    @property
    def has_work(self) -> bool:
        return bool(self.queue.messages or self.windows.indexed)

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            patch("boto3.client", self._client),
            patch("urllib3.PoolManager", lambda **_: self.pool),
            patch("uuid.uuid4", lambda: uuid.UUID(int=self.chance.getrandbits(128), version=4)),
            self.log.counting(),
        ):
            self.scheduler.start(self._watch)
            try:
                yield
            finally:
                self.scheduler.end()

    def work_off(self, patience_seconds: float) -> None:
        end = self.scheduler.now + patience_seconds
        while self.has_work and self.scheduler.now < end:
            self.scheduler.sleep(_SECONDS_BETWEEN_LOOKS)

    def set_polling(self, *, is_on: bool) -> None:
        for mapping in self._mappings:
            mapping.set_enabled(is_enabled=is_on)

    def redrive(self, letter: Stored) -> None:
        """Sends it back as the gateway does."""
        message = Message(
            id=letter.id,
            receipt=letter.receipt,
            body=letter.body,
            attributes={
                name: Attribute.of_text(letter.text_of(name)) for name in letter.attributes
            },
            group=letter.group,
            sent_at=letter.sent_at,
            receive_count=1,
        )
        back = redriven(message, fifo=self.workflow.fifo)
        attributes = {name: each.to_sqs() for name, each in back.attributes.items()}
        self.queue.send(
            back.body, back.group, attributes=attributes, deduplication_id=back.deduplication_id
        )
        self.dead_letters.remove(letter.id)

    def _watch(self) -> None:
        while minutes := self.workflow.has_watch and self.workflow.watch_minutes:
            self.scheduler.sleep(minutes * 60)
            self.function.invoke(asdict(WatchEvent()), "the watch")

    def _new_handler(self) -> Trigger:
        clock, sleep = self.scheduler.clock, self.scheduler.sleep
        return Trigger(self.settings, clock=clock, jitter=self.chance.random, sleep=sleep)

    def _mapping(self, queue: Queue, size: int, window_seconds: int) -> EventSourceMapping:
        return EventSourceMapping(
            queue=queue,
            function=self.function,
            faults=self.faults,
            batch_size=size,
            window_seconds=window_seconds,
            max_concurrency=self.workflow.max_concurrency,
        )

    def _client(self, name: str, *_: object, config: ClientConfig | None = None) -> Any:  # noqa: ANN401
        if name == "secretsmanager":
            login = {"username": FakeAirflow.username, "password": FakeAirflow.password}
            return SimpleNamespace(get_secret_value=lambda **_: {"SecretString": json.dumps(login)})
        return AwsClient(getattr(self, name), self.faults, config)

    def _send_to_airflow(self, request: Request) -> Callable[[], Response]:
        cause, asked_at = self.function.purpose, self.scheduler.now

        def arrive() -> Response:
            self.airflow.requests.clear()
            with self.executor.caused_by(cause, asked_at):
                return self.airflow.answer(request)

        return arrive

    def _settings(self, config: Config) -> TriggerSettings:
        workflow, names = self.workflow, self.names
        deployed = workflow.model_copy(update={"airflow": config.airflow_of(names.workflow)})
        settings = replace(
            trigger_settings(names, deployed, names.queue, names.dead_letter_queue),
            ledger_table="ledger" if workflow.needs_ledger else "",
            notes_table="ledger" if workflow.needs_ledger else "notes",
            alarm_topic_arn="alarms",
            buckets=[each.bucket for each in workflow.sources if each.bucket],
            event_rules=[names.base for each in workflow.sources if not each.topic_arn],
        )
        if workflow.gather:
            return replace(settings, windows_table="windows", wake_up_queue_url=names.wake_up_queue)
        if workflow.mode == "arrivals":
            return replace(settings, arrivals_table="arrivals")
        return settings
