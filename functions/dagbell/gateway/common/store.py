"""The gateway's working state: JSON documents in DynamoDB, with optimistic locking."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dagbell.contract.repairs import BusyError
from dagbell.contract.tables import EXPIRY, KEY
from dagbell.core.runs import compact_json

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient


# Documents outlive every plan by days. Permanent records go in the audit trail.
_LIFE_SECONDS = 7 * 86_400


@dataclass
class Document:
    key: str
    value: Any = None
    version: int = 0


class Store:
    def __init__(self, client: "DynamoDBClient", table: str, clock: Callable[[], float]) -> None:
        self._client = client
        self._table = table
        self._clock = clock

    def read(self, key: str) -> Document:
        """A key that was never written gives a document whose value is None."""
        found = self._client.get_item(
            TableName=self._table, Key={KEY: {"S": key}}, ConsistentRead=True
        )
        if item := found.get("Item"):
            return Document(key, json.loads(item["value"]["S"]), int(item["version"]["N"]))
        return Document(key)

    def write(self, document: Document, value: object) -> None:
        """Raises `BusyError` if somebody else has written since the document was read."""
        # boto3 repeats a write whose reply was lost. The token lets the repeat succeed.
        token = {"S": uuid.uuid4().hex}
        try:
            self._client.put_item(
                TableName=self._table,
                Item={
                    KEY: {"S": document.key},
                    "value": {"S": compact_json(value)},
                    "version": {"N": str(document.version + 1)},
                    "token": token,
                    EXPIRY: {"N": str(int(self._clock()) + _LIFE_SECONDS)},
                },
                ConditionExpression=(
                    "attribute_not_exists(#version) OR #version = :read OR #token = :token"
                ),
                ExpressionAttributeNames={"#version": "version", "#token": "token"},
                ExpressionAttributeValues={":read": {"N": str(document.version)}, ":token": token},
            )
        except self._client.exceptions.ConditionalCheckFailedException:
            raise BusyError("Somebody else is working on the same thing. Try again.") from None
        document.value, document.version = value, document.version + 1
