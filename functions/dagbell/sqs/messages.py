"""A message as SQS holds it, and the limits that SQS sets."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from mypy_boto3_sqs.type_defs import MessageAttributeValueTypeDef, MessageTypeDef

MAX_MESSAGE_BYTES = 1_048_576  # This limits both a single message and a whole batch.
MAX_BATCH_ENTRIES = 10
MAX_ATTRIBUTES = 10

FIRST_ID_ATTRIBUTE = "dagbell.message_id"
FOLDED_ATTRIBUTE = "dagbell.attributes"


@dataclass(frozen=True, slots=True)
class Attribute:
    data_type: str
    value: bytes = field(repr=False)

    @classmethod
    def of_text(cls, text: str) -> Self:
        return cls("String", text.encode())

    def to_sqs(self) -> "MessageAttributeValueTypeDef":
        if self.data_type.startswith("Binary"):
            return {"DataType": self.data_type, "BinaryValue": self.value}
        return {"DataType": self.data_type, "StringValue": self.value.decode()}


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """Its content is left out of its repr, so that no log or traceback can show it."""

    id: str
    receipt: str = field(repr=False)
    body: str = field(repr=False)
    attributes: Mapping[str, Attribute] = field(repr=False)
    group: str | None = field(repr=False)
    sent_at: float
    receive_count: int

    @classmethod
    def from_lambda(cls, record: Mapping[str, Any]) -> Self:
        system = record["attributes"]
        return cls(
            id=record["messageId"],
            receipt=record["receiptHandle"],
            body=record["body"],
            attributes={
                name: _lambda_attribute(attribute)
                for name, attribute in (record.get("messageAttributes") or {}).items()
            },
            group=system.get("MessageGroupId"),
            sent_at=int(system["SentTimestamp"]) / 1000,
            receive_count=int(system["ApproximateReceiveCount"]),
        )

    @classmethod
    def from_sqs(cls, received: "MessageTypeDef") -> Self:
        system = received["Attributes"]
        return cls(
            id=received["MessageId"],
            receipt=received["ReceiptHandle"],
            body=received["Body"],
            attributes={
                name: Attribute(
                    each["DataType"], each.get("BinaryValue") or each["StringValue"].encode()
                )
                for name, each in received.get("MessageAttributes", {}).items()
            },
            group=system.get("MessageGroupId"),
            sent_at=int(system["SentTimestamp"]) / 1000,
            receive_count=int(system["ApproximateReceiveCount"]),
        )

    def text_of(self, attribute: str) -> str | None:
        found = self.attributes.get(attribute)
        return found.value.decode(errors="replace") if found else None

    @property
    def first_id(self) -> str:
        """The ID that SQS first gave it: a dead letter and a redrive each get a new one."""
        return self.text_of(FIRST_ID_ATTRIBUTE) or self.id

    @property
    def text_attributes(self) -> dict[str, str]:
        """Its attributes for `envelope()`, with those that were folded and no binary ones."""
        folded = self.attributes.get(FOLDED_ATTRIBUTE)
        attributes = {**(_unfold(folded) if folded else {}), **self.attributes}
        return {
            name: each.value.decode(errors="replace")
            for name, each in attributes.items()
            if not each.data_type.startswith("Binary")
        }

    @property
    def is_redriven(self) -> bool:
        return FIRST_ID_ATTRIBUTE in self.attributes

    @property
    def is_returning(self) -> bool:
        """Whether a function may have worked on it before."""
        return self.receive_count > 1 or self.is_redriven


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A message that is yet to be sent."""

    body: str = field(repr=False)
    attributes: Mapping[str, Attribute] = field(default_factory=dict, repr=False)
    group: str | None = field(default=None, repr=False)
    deduplication_id: str | None = None
    delay_seconds: int = 0

    @property
    def size(self) -> int:
        """Its size in bytes, as SQS counts it."""
        return len(self.body.encode()) + sum(
            len(name.encode()) + len(attribute.data_type.encode()) + len(attribute.value)
            for name, attribute in self.attributes.items()
        )

    def to_sqs(self) -> dict[str, object]:
        fields = {
            "MessageAttributes": {name: each.to_sqs() for name, each in self.attributes.items()},
            "MessageGroupId": self.group,
            "MessageDeduplicationId": self.deduplication_id,
            "DelaySeconds": self.delay_seconds,
        }
        return {"MessageBody": self.body} | {key: value for key, value in fields.items() if value}


def fold(attributes: Mapping[str, Attribute]) -> Attribute:
    """A JSON line of [name, type, length] triples, then the values' bytes end to end.

    JSON or base64 values would be longer than the originals, and might no longer fit.
    """
    index = [[name, each.data_type, len(each.value)] for name, each in attributes.items()]
    values = b"".join(each.value for each in attributes.values())
    return Attribute("Binary", json.dumps(index, ensure_ascii=False).encode() + b"\n" + values)


def _unfold(folded: Attribute) -> dict[str, Attribute]:
    index, _, values = folded.value.partition(b"\n")
    attributes = {}
    try:
        for name, data_type, length in json.loads(index)[:MAX_ATTRIBUTES]:
            attributes[str(name)] = Attribute(str(data_type), values[:length])
            values = values[length:]
    except (ValueError, TypeError, KeyError, RecursionError):  # A producer can set this name too.
        return {}
    return attributes


def _lambda_attribute(attribute: Mapping[str, Any]) -> Attribute:
    data_type = attribute["dataType"]
    if data_type.startswith("Binary"):
        return Attribute(data_type, base64.b64decode(attribute["binaryValue"]))
    return Attribute(data_type, attribute["stringValue"].encode())
