"""SQS's batch calls, each written once.

A batch call can succeed for some entries and fail for others. So each method takes its entries by
any key, makes as many calls as they need, and returns by key those that SQS did not confirm.
A call that fails as a whole raises boto3's error.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from dagbell.core.batching import batches
from dagbell.sqs.messages import MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES, Message, Outgoing

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

Key = TypeVar("Key", bound=Hashable)


class Unconfirmed(NamedTuple):
    code: str = "Unconfirmed"
    is_senders_fault: bool = False


class Depth(NamedTuple):
    ready: int
    hidden: int  # Received by somebody, and neither deleted nor visible again.

    @property
    def total(self) -> int:
        return self.ready + self.hidden


@dataclass(frozen=True, slots=True)
class Queue:
    client: "SQSClient"
    url: str

    @classmethod
    def named(cls, client: "SQSClient", name: str) -> Self:
        return cls(client, client.get_queue_url(QueueName=name)["QueueUrl"])

    @property
    def is_fifo(self) -> bool:
        return self.url.endswith(".fifo")

    def depth(self) -> Depth:
        """SQS's counts are approximate, and can be a minute old."""
        names: Any = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        found = self.client.get_queue_attributes(QueueUrl=self.url, AttributeNames=names)
        return Depth(*(int(found["Attributes"][name]) for name in names))

    def receive(
        self, count: int = MAX_BATCH_ENTRIES, *, hide_seconds: int | None = None
    ) -> list[Message]:
        """Without `hide_seconds`, the queue's own visibility timeout applies."""
        hiding: Any = {} if hide_seconds is None else {"VisibilityTimeout": hide_seconds}
        response = self.client.receive_message(
            QueueUrl=self.url,
            MaxNumberOfMessages=count,
            WaitTimeSeconds=1,  # With no wait, SQS asks only some servers and can miss messages.
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["All"],
            **hiding,
        )
        return [Message.from_sqs(each) for each in response.get("Messages", [])]

    def send(self, messages: Mapping[Key, Outgoing]) -> dict[Key, Unconfirmed]:
        calls = (
            [(key, message.to_sqs()) for key, message in some.items()]
            for some in one_send_each(messages)
        )
        return self._call(self.client.send_message_batch, calls)

    def delete(self, receipts: Mapping[Key, str]) -> dict[Key, Unconfirmed]:
        entries = ((key, {"ReceiptHandle": receipt}) for key, receipt in receipts.items())
        calls = batches(entries, max_count=MAX_BATCH_ENTRIES)
        return self._call(self.client.delete_message_batch, calls)

    def hide(self, seconds_by_receipt: Mapping[str, int]) -> dict[str, Unconfirmed]:
        """Set how long received messages stay hidden from now. Zero shows them at once."""
        entries = (
            (receipt, {"ReceiptHandle": receipt, "VisibilityTimeout": seconds})
            for receipt, seconds in seconds_by_receipt.items()
        )
        calls = batches(entries, max_count=MAX_BATCH_ENTRIES)
        return self._call(self.client.change_message_visibility_batch, calls)

    def _call(
        self,
        operation: Callable[..., Any],
        calls: Iterable[Iterable[tuple[Key, Mapping[str, object]]]],
    ) -> dict[Key, Unconfirmed]:
        unconfirmed: dict[Key, Unconfirmed] = {}
        for call in calls:
            numbered = {str(number): pair for number, pair in enumerate(call)}
            entries = [{"Id": number, **entry} for number, (_, entry) in numbered.items()]
            response = operation(QueueUrl=self.url, Entries=entries)
            confirmed = {each["Id"] for each in response.get("Successful", [])}
            failed = {
                each["Id"]: Unconfirmed(each["Code"], each.get("SenderFault", False))
                for each in response.get("Failed", [])
            }
            unconfirmed |= {
                key: failed.get(number, Unconfirmed())
                for number, (key, _) in numbered.items()
                if number not in confirmed
            }
        return unconfirmed


def one_send_each(messages: Mapping[Key, Outgoing]) -> Iterator[dict[Key, Outgoing]]:
    """Divide messages so that each share fits one call."""
    for some in batches(
        messages.items(),
        max_count=MAX_BATCH_ENTRIES,
        max_size=MAX_MESSAGE_BYTES,
        size=lambda pair: pair[1].size,
    ):
        yield dict(some)
