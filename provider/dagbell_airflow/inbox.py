"""Takes record IDs from a queue, and deletes their messages only when told to."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dagbell.core.errors import AWS_ERRORS, ConfigError, DagbellError, error_code
from dagbell.core.reasons import Ignore, Reject
from dagbell.core.runs import Event
from dagbell.reading.bodies import Reading, read_body
from dagbell.reading.ids import loggable_event_id
from dagbell.reading.rules import ReadingRules
from dagbell.sqs.dead_letters import dead_letter
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, Message
from dagbell.sqs.queue import Queue

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

_log = logging.getLogger(__name__)

# The time allowed from the last receive until Airflow has stored the task's success.
_SECONDS_TO_SUCCEED = 60
_SECONDS_PER_RECEIVE = 2
_SPARE_RECEIVES = 10  # Extra receives make up for batches of only bad or ignored messages.
_MAX_LOGGED_IDS = 20


@dataclass(frozen=True, slots=True)
class Held:
    message: Message
    events: Sequence[Event]
    rejection: Reject | None
    detail: str | None = None


def record_ids_of(held: Sequence[Held]) -> list[str]:
    """The messages' record IDs in order. An event that arrived twice counts once."""
    events = dict.fromkeys(event for each in held for event in each.events)
    return [record_id for event in events for record_id in event.record_ids]


class Inbox:
    def __init__(
        self, sqs: "SQSClient", queue_url: str, rules: ReadingRules, max_messages: int
    ) -> None:
        self._queue = Queue(sqs, queue_url)
        self._rules = rules
        self._max_messages = max_messages
        self._max_receives = -(-max_messages // MAX_BATCH_ENTRIES) + _SPARE_RECEIVES
        with _quietly():
            self._dead_letters = Queue(sqs, self._check_queue())

    def take(self) -> list[Held]:
        """Receive messages that have IDs, without deleting them. Any others are settled at once."""
        held: list[Held] = []
        with _quietly():
            for _ in range(self._max_receives):
                received = self._receive(min(self._max_messages - len(held), MAX_BATCH_ENTRIES))
                held += [each for each in received if each.events]
                self.settle([each for each in received if not each.events])
                if not received or len(held) >= self._max_messages:
                    break
        return held

    def settle(self, held: Sequence[Held]) -> None:
        """Delete the messages. A rejected one is deleted only once the dead-letter queue has it."""
        with _quietly():
            done = [
                each
                for each in held
                if not each.rejection
                or self._dead_letter(each.message, each.rejection, each.detail)
            ]
            receipts = dict(enumerate(each.message.receipt for each in done))
            deleted = len(done) - len(self._queue.delete(receipts))
        if deleted < len(held):
            _log.warning(
                "%d messages could not be settled, and will come again.", len(held) - deleted
            )

    def _receive(self, count: int) -> list[Held]:
        return [self._read(message) for message in self._queue.receive(count)]

    def _read(self, message: Message) -> Held:
        readings = read_body(message.body, message.first_id, self._rules, message.text_attributes)
        _log_ignored(message, readings)
        events = [each.event for each in readings if not each.skip]
        for each in readings:
            if isinstance(each.skip, Reject):
                return Held(message, events, each.skip, each.detail)
        return Held(message, events, None)

    def _dead_letter(self, message: Message, reason: Reject, detail: str | None) -> bool:
        letter = dead_letter(message, reason, detail, fifo=self._queue.is_fifo)
        _log.warning(
            "Message %s goes to the dead-letter queue: %s", message.id, _why(reason, detail)
        )
        try:
            return not self._dead_letters.send({message.id: letter})
        except AWS_ERRORS as error:
            _log.warning("The dead-letter queue refused it: %s", error_code(error))
            return False

    def _check_queue(self) -> str:
        """Check that the queue suits a sensor, and return its dead-letter queue's URL."""
        sqs, url = self._queue.client, self._queue.url
        attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        needed = _SECONDS_TO_SUCCEED + _SECONDS_PER_RECEIVE * self._max_receives
        if int(attributes["VisibilityTimeout"]) < needed:
            raise ConfigError(
                f"The queue's visibility timeout is {attributes['VisibilityTimeout']} s, so a "
                "message could come back before the task ends. "
                f"Set visibility_timeout_seconds = {needed} or more, or lower max_messages."
            )
        if "RedrivePolicy" not in attributes:
            raise ConfigError("The queue has no dead-letter queue for bad messages. Give it one.")
        name = json.loads(attributes["RedrivePolicy"])["deadLetterTargetArn"].rpartition(":")[2]
        return f"{url.rpartition('/')[0]}/{name}"


def _log_ignored(message: Message, readings: Sequence[Reading]) -> None:
    """Log one line for each reason, because an ignored event leaves no other trace."""
    by_reason = defaultdict(list)
    for each in readings:
        if isinstance(each.skip, Ignore):
            by_reason[each.skip].append(each)
    for reason, ignored in by_reason.items():
        events = [each.event for each in ignored[:_MAX_LOGGED_IDS]]
        _log.info(
            "Ignored %d of the %d events in message %s: %s. First event IDs: %s. Record IDs: %s.",
            len(ignored),
            len(readings),
            message.id,
            _why(reason, ignored[0].detail),
            [loggable_event_id(event.id) for event in events],
            [each for event in events for each in event.record_ids][:_MAX_LOGGED_IDS],
        )


def _why(reason: str, detail: str | None) -> str:
    return f"{reason} ({detail})" if detail else reason


def has_messages(sqs: "SQSClient", queue_url: str) -> bool:
    """Whether the queue has visible messages.

    It receives none, so nothing is lost if the caller dies. If SQS fails, it returns True, so that
    the sensor wakes up and looks for itself.
    """
    try:
        return Queue(sqs, queue_url).depth().ready > 0
    except AWS_ERRORS:
        return True


@contextmanager
def _quietly() -> Iterator[None]:
    """At debug level botocore logs whole messages, and its errors can quote them."""
    logger = logging.getLogger("botocore")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except AWS_ERRORS as error:
        raise DagbellError(
            f"SQS failed ({error_code(error)}). Check the connection's role and its queue."
        ) from None
    finally:
        logger.setLevel(level)
