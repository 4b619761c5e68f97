"""Sends events to a workflow's queue.

Every event has an ID before it is first sent, so sending it again never starts a second run.
"""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import boto3

from dagbell.core.batching import batches
from dagbell.core.errors import AWS_ERRORS, ConfigError, PublishError, error_code
from dagbell.core.runs import MAX_CONF_BYTES, digest, json_size
from dagbell.reading.ids import MAX_ID_LENGTH, id_text
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, Outgoing
from dagbell.sqs.queue import Queue

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

RecordId = str | int | uuid.UUID
RecordIds = RecordId | Iterable[RecordId]

_RETRY_PAUSES_SECONDS = (0.1, 0.4, 1.6, 5.0)
_VALID_GROUP = re.compile(r"[!-~]{1,128}")
_QUEUE_ARN = re.compile(r"arn:[^:]+:sqs:(?P<region>[^:]+):(?P<account>\d+):(?P<name>.+)")
_QUEUE_URL_REGION = re.compile(r"https://sqs\.(?P<region>[a-z0-9-]+)\.amazonaws\.")


@dataclass(frozen=True, slots=True)
class _EventMessage:
    event_id: str
    group: str
    body: str


class _Source:
    """Turns the caller's events into messages.

    An error is kept in `error`, so that the events before it can be sent before it is raised.
    """

    def __init__(self, events: Iterable[tuple[RecordIds, str | None]], group: str | None) -> None:
        self._events = events
        self._group = group
        self.count = 0
        self.waiting: list[_EventMessage] = []
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[_EventMessage]:
        try:
            for record_ids, event_id in self._events:
                messages = _messages(record_ids, event_id, self._group)
                self.waiting += messages
                self.count += 1
                yield from messages
        except Exception as error:  # noqa: BLE001 (raised again by publish_many)
            error.add_note(f"The {self.count} events before this one were published.")
            self.error = error


class Publisher:
    """Publishes record IDs to one queue, given by its URL, ARN or name.

    `client` is a boto3 SQS client. Left out, one is made from the standard AWS settings.
    """

    def __init__(
        self,
        queue: str,
        *,
        client: "SQSClient | None" = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        located = _QUEUE_ARN.fullmatch(queue) or _QUEUE_URL_REGION.match(queue)
        self._client = client or boto3.client("sqs", located["region"] if located else None)
        self._queue = queue
        self._fifo = queue.endswith(".fifo")
        self._sleep = sleep

    def publish(
        self, record_ids: RecordIds, *, event_id: str | None = None, group: str | None = None
    ) -> str:
        """Publish one event, and return its ID.

        Give an `event_id` of your own to make your own retries harmless too. On a FIFO queue,
        `group` is the first record ID unless you give one.
        """
        event_id = _new_event_id() if event_id is None else event_id
        self.publish_many([(record_ids, event_id)], group=group)
        return event_id

    def publish_many(
        self, events: Iterable[tuple[RecordIds, str | None]], *, group: str | None = None
    ) -> int:
        """Publish `(record_ids, event_id)` pairs in batches, and return how many there were.

        The events are read as they are sent, so there can be any number of them. After an error,
        every event read so far is in the queue, except those in a `PublishError`'s `event_ids`.
        """
        source = _Source(events, group)
        for batch in batches(
            source,
            max_count=MAX_BATCH_ENTRIES,
            max_size=MAX_MESSAGE_BYTES,
            size=lambda message: len(message.body),
            # A FIFO batch holds one message per group. Otherwise, retrying a failed entry could put
            # it behind a later message of its group.
            distinct=(lambda message: message.group) if self._fifo else None,
        ):
            del source.waiting[: len(batch)]
            self._send(batch, read_ahead=source.waiting)
        if source.error:
            raise source.error
        return source.count

    def _send(self, messages: Sequence[_EventMessage], read_ahead: Sequence[_EventMessage]) -> None:
        pending = dict(enumerate(messages))
        pauses = iter(_RETRY_PAUSES_SECONDS)
        while True:
            try:
                failed = Queue(self._client, self._url).send(
                    {key: self._for_queue(message) for key, message in pending.items()}
                )
            except AWS_ERRORS as error:  # boto3 has already retried what is worth retrying.
                raise self._failure(error_code(error), [*pending.values(), *read_ahead]) from error
            if not failed:
                return
            pending = {key: pending[key] for key in failed}
            causes, pause = list(failed.values()), next(pauses, None)
            if pause is None or all(cause.is_senders_fault for cause in causes):
                raise self._failure(causes[0].code, [*pending.values(), *read_ahead])
            self._sleep(pause)

    def _for_queue(self, message: _EventMessage) -> Outgoing:
        if not self._fifo:
            return Outgoing(message.body)
        group = message.group if _VALID_GROUP.fullmatch(message.group) else digest(message.group)
        return Outgoing(message.body, group=group, deduplication_id=digest(message.body))

    @cached_property
    def _url(self) -> str:
        if "://" in self._queue:
            return self._queue
        if arn := _QUEUE_ARN.fullmatch(self._queue):
            return self._client.get_queue_url(
                QueueName=arn["name"], QueueOwnerAWSAccountId=arn["account"]
            )["QueueUrl"]
        return self._client.get_queue_url(QueueName=self._queue)["QueueUrl"]

    def _failure(self, code: str, unsent: Iterable[_EventMessage]) -> PublishError:
        return PublishError(
            f"Could not publish to {self._queue} ({code}). Check that the queue exists in this "
            "region and that you may send to it.",
            list(dict.fromkeys(message.event_id for message in unsent)),
        )


def _new_event_id() -> str:
    return str(uuid.uuid4())


def _messages(
    record_ids: RecordIds, event_id: str | None, group: str | None
) -> list[_EventMessage]:
    """One message, or several if the IDs are too many bytes for one."""
    texts = record_id_texts(record_ids)
    event_id = _new_event_id() if event_id is None else _checked(event_id, "event ID")
    return [
        _EventMessage(
            event_id,
            group or texts[0],
            # Later messages get a number. Otherwise two with equal IDs would count as one event.
            json.dumps({"record_ids": ids, "event_id": f"{event_id}/{n}" if n > 1 else event_id}),
        )
        for n, ids in enumerate(batches(texts, max_size=MAX_CONF_BYTES, size=json_size), start=1)
    ]


def record_id_texts(record_ids: RecordIds) -> list[str]:
    texts = [_checked(value, "record ID") for value in _as_many(record_ids)]
    if not texts:
        raise ConfigError("An event needs at least one record ID.")
    return texts


def _as_many(record_ids: object) -> Iterable[object]:
    # Iterating over these would give letters, bytes or a record's field names.
    if isinstance(record_ids, str | bytes | Mapping) or not isinstance(record_ids, Iterable):
        return [record_ids]
    return record_ids


def _checked(value: object, what: str) -> str:
    """Only the shape is checked here. The ID rule is the workflow's, so the function applies it."""
    text = id_text(str(value) if isinstance(value, uuid.UUID) else value)
    if text is None or len(text) > MAX_ID_LENGTH:
        raise ConfigError(
            f"Each {what} must be an integer, a UUID or a string of 1 to {MAX_ID_LENGTH} "
            f"characters. Got an invalid {type(value).__name__}."
        )
    return text
