"""A queue on the emulator, as a producer and as an onlooker who takes nothing from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dagbell.sqs.dead_letters import REASON_ATTRIBUTE
from dagbell.sqs.messages import FIRST_ID_ATTRIBUTE, MAX_BATCH_ENTRIES, Outgoing
from dagbell.sqs.queue import Queue as BatchCalls
from rig.errors import RigError
from rig.waiting import wait_until

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient
    from mypy_boto3_sqs.type_defs import MessageTypeDef

_MAX_PAGES = 1000


@dataclass(frozen=True)
class Letter:
    """A message seen in a queue. `attributes` have the shape that boto3 gives them."""

    id: str
    body: str
    attributes: Mapping[str, Any]

    @property
    def first_id(self) -> str:
        """The ID that it had when it was first sent."""
        return self._text(FIRST_ID_ATTRIBUTE) or self.id

    @property
    def explanation(self) -> str:
        """Why it was dead-lettered and what to do. Empty if the redrive policy moved it."""
        return self._text(REASON_ATTRIBUTE)

    @property
    def reason(self) -> str:
        return self.explanation.partition(":")[0]

    def _text(self, name: str) -> str:
        return str(self.attributes.get(name, {}).get("StringValue", ""))


class Queue:
    def __init__(self, client: "SQSClient", name: str) -> None:
        self.name = name
        self.url = client.get_queue_url(QueueName=name)["QueueUrl"]
        self._client = client

    def send(self, body: str, **options: Any) -> str:  # noqa: ANN401 - those of SendMessage.
        """Send the body exactly as it is, and return the message's ID."""
        return self._client.send_message(QueueUrl=self.url, MessageBody=body, **options)[
            "MessageId"
        ]

    def send_all(self, bodies: Iterable[str]) -> None:
        messages = dict(enumerate(map(Outgoing, bodies)))
        if refused := BatchCalls(self._client, self.url).send(messages):
            raise RigError(f"{self.name} refused messages: {refused}")

    def attributes(self) -> dict[str, str]:
        answer = self._client.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])
        return dict(answer["Attributes"].items())

    def depth(self) -> int:
        """Every message that it holds: ready, in flight, deferred or delayed."""
        attributes = self.attributes()
        states = ("", "NotVisible", "Delayed")
        return sum(int(attributes[f"ApproximateNumberOfMessages{state}"]) for state in states)

    def wait_until_drained(self, timeout: float = 60) -> None:
        wait_until(lambda: self.depth() == 0, what=f"{self.name} to drain", timeout=timeout)

    def peek(self) -> list[Letter]:
        """The visible messages. They are hidden while being listed, or SQS would repeat them."""
        held: list[MessageTypeDef] = []
        try:
            for _ in range(_MAX_PAGES):
                page = self._client.receive_message(
                    QueueUrl=self.url,
                    MaxNumberOfMessages=MAX_BATCH_ENTRIES,
                    MessageAttributeNames=["All"],
                    VisibilityTimeout=300,
                ).get("Messages")
                if not page:
                    return [
                        Letter(each["MessageId"], each["Body"], each.get("MessageAttributes", {}))
                        for each in held
                    ]
                held += page
            raise RigError(f"{self.name} has more than {_MAX_PAGES} pages of messages.")
        finally:
            for each in held:
                self._client.change_message_visibility(
                    QueueUrl=self.url, ReceiptHandle=each["ReceiptHandle"], VisibilityTimeout=0
                )
