"""A workflow's real function in this process. moto is AWS, and this module plays Lambda's part."""

# ruff: noqa: PLC0415 - only `try --run` may need moto and Powertools.

import io
import json
import logging
import os
import random
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import boto3

from dagbell.config import WorkflowConfig
from dagbell.config.trigger_settings import batch_size, trigger_settings
from dagbell.contract.names import WorkflowNames
from dagbell.contract.tables import CLOSES_AT, KEY, UNFINISHED_INDEX
from dagbell.core.batching import batches
from dagbell.core.errors import DagbellError, where_it_happened
from dagbell.sqs.messages import FIRST_ID_ATTRIBUTE
from dagbell_cli.trying.samples import Sample

Json = dict[str, Any]

# These could lead boto3 or moto to a server, record the messages, or silence the function's log.
_HIDDEN_VARIABLES = ("AWS_", "BOTO", "MOTO_", "TEST_", "POWERTOOLS_", "LOG_LEVEL")
_OWN_VARIABLES = {
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


@dataclass(frozen=True, slots=True)
class Target:
    """The workflow's `airflow` table is the one to call, and `login` takes its secret's place."""

    names: WorkflowNames
    workflow: WorkflowConfig
    login: Mapping[str, str] = field(repr=False)


class LocalFunction:
    """It holds the waiting messages itself, because moto would hide them by the real clock."""

    def __init__(self, target: Target, log: list[logging.LogRecord]) -> None:
        from dagbell.trigger.handler import Trigger

        names, workflow = target.names, target.workflow
        queues = map(create_queue, (names.queue, names.dead_letter_queue))
        secrets, ledger = boto3.client("secretsmanager"), create_table("ledger")
        self._settings = replace(
            trigger_settings(names, workflow, *queues),
            secret=secrets.create_secret(Name="login", SecretString=json.dumps(target.login))[
                "ARN"
            ],
            ca_file=workflow.airflow.ca_bundle,
            ledger_table=ledger if workflow.needs_ledger else "",
            notes_table=ledger,
            windows_table=create_table("windows", of_windows=True),
            wake_up_queue_url=create_queue(names.wake_up_queue),
        )
        self._names, self._workflow, self._log = names, workflow, log
        self._queues: dict[str, dict[str, Json]] = {names.queue: {}, names.wake_up_queue: {}}
        self._delays: list[int] = []
        self._seconds_skipped = 0.0
        hooks = boto3._get_default_session().events  # noqa: SLF001 (the function's clients use it)
        hooks.register("provide-client-params.sqs.SendMessageBatch", self._note_wake_ups)
        hooks.register("provide-client-params.sqs.ChangeMessageVisibilityBatch", self._note_delays)
        self._trigger = Trigger(
            self._settings, clock=self._now, jitter=random.random, sleep=self._skip
        )

    @property
    def has_work(self) -> bool:
        return any(self._queues.values())

    def send(self, sample: Sample, queue: str | None = None) -> str:
        """Returns the message's ID. A sample's own may not be unique, so it goes beside that."""
        queue, message_id = queue or self._names.queue, str(uuid.uuid4())
        own_id = {FIRST_ID_ATTRIBUTE: sample.message_id} if sample.message_id else {}
        self._queues[queue][message_id] = {
            "messageId": message_id,
            "receiptHandle": message_id,
            "eventSourceARN": f":{queue}",
            "body": sample.body,
            "attributes": {
                "SentTimestamp": int(self._now() * 1000),
                "ApproximateReceiveCount": 0,
                "MessageGroupId": "file" if self._workflow.fifo else None,
            },
            "messageAttributes": {
                name: {"dataType": "String", "stringValue": text}
                for name, text in {**sample.attributes, **own_id}.items()
            },
        }
        return message_id

    def deliver(self) -> Iterator[Json]:
        """Offers each waiting message once, due or not, and yields what the function logs."""
        self._delays.clear()
        for queue in self._queues.values():
            for batch in batches(list(queue.values()), max_count=batch_size(self._workflow)):
                staying = self._invoke(batch)
                for done in {each["messageId"] for each in batch} - staying:
                    del queue[done]
                while self._log:
                    yield vars(self._log.pop(0))
                if staying and self._workflow.fifo:
                    break

    def skip_to_next_wake_up(self) -> None:
        self._skip(min(self._delays, default=1))

    def _invoke(self, batch: list[Json]) -> set[str]:
        for record in batch:
            record["attributes"]["ApproximateReceiveCount"] += 1
        millis = self._workflow.timeout_seconds * 1000
        context: Any = SimpleNamespace(
            aws_request_id="try", get_remaining_time_in_millis=lambda: millis
        )
        try:
            with redirect_stdout(io.StringIO()):  # The function prints its metrics.
                reply = self._trigger({"Records": batch}, context)
        except Exception as error:  # noqa: BLE001 (its text could quote a body)
            raise DagbellError(f"The function crashed: {where_it_happened(error)}.") from None
        return {each["itemIdentifier"] for each in reply["batchItemFailures"]}

    def _now(self) -> float:
        return time.time() + self._seconds_skipped

    def _skip(self, seconds: float) -> None:
        self._seconds_skipped += seconds

    def _note_wake_ups(self, params: Json, **_: object) -> None:
        if params["QueueUrl"] == self._settings.wake_up_queue_url:
            for entry in params["Entries"]:
                self.send(Sample(entry["MessageBody"]), self._names.wake_up_queue)

    def _note_delays(self, params: Json, **_: object) -> None:
        self._delays += [entry["VisibilityTimeout"] for entry in params["Entries"]]


@contextmanager
def local_function(target: Target) -> Iterator[LocalFunction]:
    from unittest.mock import patch

    kept = {k: v for k, v in os.environ.items() if not k.startswith(_HIDDEN_VARIABLES)}
    log: list[logging.LogRecord] = []
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, kept | _OWN_VARIABLES, clear=True))
        # moto reads some of those variables as it is imported.
        from dagbell_cli.trying.mocked_aws import mocked_aws

        stack.enter_context(mocked_aws())
        # A filter that returns nothing keeps the line from being printed.
        stack.enter_context(patch.object(logging.getLogger("dagbell"), "filters", [log.append]))
        yield LocalFunction(target, log)


def create_queue(name: str) -> str:
    kind: Any = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    return boto3.client("sqs").create_queue(QueueName=name, Attributes=kind)["QueueUrl"]


def create_table(name: str, *, of_windows: bool = False) -> str:
    shape: Json = {
        "KeySchema": [{"AttributeName": KEY, "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": KEY, "AttributeType": "S"}],
    }
    if of_windows:
        shape["AttributeDefinitions"].append({"AttributeName": CLOSES_AT, "AttributeType": "N"})
        shape["GlobalSecondaryIndexes"] = [
            {
                "IndexName": UNFINISHED_INDEX,
                "KeySchema": [{"AttributeName": CLOSES_AT, "KeyType": "HASH"}],
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
        ]
    boto3.client("dynamodb").create_table(TableName=name, BillingMode="PAY_PER_REQUEST", **shape)
    return name
