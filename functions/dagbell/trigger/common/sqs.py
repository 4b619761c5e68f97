"""The trigger's one way to reach SQS. Lambda itself receives and deletes the messages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError, calling_aws
from dagbell.core.timing import Deadline
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, Message, Outgoing
from dagbell.sqs.queue import Queue, one_send_each
from dagbell.trigger.common.outcomes import Deferred

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

Delays = list[tuple[Message, int]]  # The messages that stay in their queue, each with its wait.


@dataclass(frozen=True, slots=True)
class Queues:
    client: Callable[[], "SQSClient"]
    deadline: Deadline

    @contextmanager
    def calling(self, url: str, if_it_fails: Defer) -> Iterator[Queue]:
        """Raises `DeferError` if the call fails, or if the invocation's time is up."""
        with calling_aws(self.deadline, if_it_fails):
            yield Queue(self.client(), url)

    def send_dead_letters(self, url: str, letters: Mapping[str, Outgoing]) -> dict[str, Deferred]:
        """Returns a deferral for each letter that SQS did not confirm, under the letter's key."""
        unsent: dict[str, Deferred] = {}
        for some in one_send_each(letters):
            try:
                with self.calling(url, Defer.DLQ_UNWRITABLE) as queue:
                    for key, why in queue.send(some).items():
                        unsent[key] = Deferred(Defer.DLQ_UNWRITABLE, why.code)
            except DeferError as error:
                unsent |= dict.fromkeys(some, Deferred(error.reason, error.detail))
        return unsent

    def postpone(self, url: str, delays: Sequence[tuple[Message, int]]) -> int:
        """Delay each message's next delivery, and return how many could not be delayed."""
        postponed = 0
        with suppress(DeferError):
            for some in batches(delays, max_count=MAX_BATCH_ENTRIES):
                with self.calling(url, Defer.INTERNAL_ERROR) as queue:
                    missed = queue.hide({message.receipt: seconds for message, seconds in some})
                postponed += len(some) - len(missed)
        return len(delays) - postponed
