"""The trigger's two uses of SQS: to dead-letter a message and to postpone one."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from dagbell.contract.settings import TriggerSettings
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer
from dagbell.core.errors import AWS_ERRORS, error_code
from dagbell.core.timing import Deadline
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, Message, Outgoing
from dagbell.sqs.queue import Queue, one_send_each
from dagbell.trigger.common.outcomes import Deferred

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient


class Queues:
    """Takes a function that makes the client, because a batch with no failures needs none."""

    def __init__(
        self, client: Callable[[], "SQSClient"], settings: TriggerSettings, deadline: Deadline
    ) -> None:
        self._client = client
        self._settings = settings
        self._deadline = deadline

    def send_dead_letters(self, letters: Mapping[str, Outgoing]) -> dict[str, Deferred]:
        """Send letters, keyed by message ID.

        Returns a deferral for each that SQS did not confirm.
        """
        unsent: dict[str, Deferred] = {}
        for some in one_send_each(letters):
            unsent |= self._send(some)
        return unsent

    def postpone(self, delays: Sequence[tuple[Message, int]], queue_url: str) -> int:
        """Delay each message's next delivery, and return how many could not be delayed.

        Those come back after the queue's visibility timeout.
        """
        postponed = 0
        for some in batches(delays, max_count=MAX_BATCH_ENTRIES):
            if self._deadline.seconds_left <= 0:
                break
            try:
                queue = Queue(self._client(), queue_url)
                missed = queue.hide({message.receipt: seconds for message, seconds in some})
            except AWS_ERRORS:
                break
            postponed += len(some) - len(missed)
        return len(delays) - postponed

    def _send(self, letters: Mapping[str, Outgoing]) -> dict[str, Deferred]:
        if self._deadline.seconds_left <= 0:
            return dict.fromkeys(letters, Deferred(Defer.OUT_OF_TIME))
        try:
            unsent = Queue(self._client(), self._settings.dead_letter_queue_url).send(letters)
        except AWS_ERRORS as error:
            return dict.fromkeys(letters, Deferred(Defer.DLQ_UNWRITABLE, error_code(error)))
        return {key: Deferred(Defer.DLQ_UNWRITABLE, why.code) for key, why in unsent.items()}
