"""The ledger's items in DynamoDB. Every read is consistent, and every write is conditional.

| Key         | Holds                                     | Changes                 |
|-------------|-------------------------------------------|-------------------------|
| claim#CHUNK  | the pack that means to carry a chunk       | only by a takeover      |
| pack#PACK   | the chunks that it carries, with their IDs | never                   |
| fate#PACK   | whether it was delivered, split or refused | never                   |
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol

from dagbell.contract.tables import EXPIRY, KEY
from dagbell.core.batching import batches
from dagbell.core.deadline import Deadline
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import AWS_ERRORS, error_code
from dagbell.core.runs import Run

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient


_DAY = 86_400
_CLAIM_LIFE = 29 * _DAY  # A message can spend 14 days in each queue.
_PACK_LIFE = _CLAIM_LIFE + 7 * _DAY  # DynamoDB can be days late in expiring the claims.
_ITEMS_PER_REQUEST = 100
_TRIES = 3
_IF_ABSENT: dict[str, Any] = {
    "ConditionExpression": "attribute_not_exists(#key)",
    "ExpressionAttributeNames": {"#key": KEY},
}

Item = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Claim:
    pack: str
    made_at: float


class Fate(StrEnum):
    DELIVERED = "delivered"
    SPLIT = "split"
    # Airflow refused this pack of one chunk. Only that chunk's own message may retry it.
    REFUSED = "refused"


class Ledger(Protocol):
    """The record of which pack carries each chunk.

    A chunk is as many of an event's record IDs as fit one run, which is usually all of them. It is
    held as the `Run` that it would be without packing, and that run's ID is its key.
    """

    def claims(self, chunks: Sequence[str]) -> dict[str, Claim]:
        """The claims that exist on these chunks."""

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        """Claim each chunk whose holder is still the one given. Returns those that were won."""

    def members(self, pack: str) -> list[Run] | None:
        """The pack's chunks, or None if it is not sealed yet."""

    def seal(self, pack: str, members: Sequence[Run]) -> list[Run]:
        """Fix the pack's members, unless it is already sealed. Returns the stored members."""

    def fate(self, pack: str) -> Fate | None: ...

    def decide(self, pack: str, fate: Fate) -> Fate:
        """Record the pack's fate, unless it already has one. Returns the stored fate."""


class DynamoLedger(Ledger):
    def __init__(
        self, client: "DynamoDBClient", table: str, deadline: Deadline, clock: Callable[[], float]
    ) -> None:
        self._client = client
        self._table = table
        self._deadline = deadline
        self._clock = clock

    def claims(self, chunks: Sequence[str]) -> dict[str, Claim]:
        return {
            item[KEY]["S"].removeprefix("claim#"): Claim(
                item["pack"]["S"], float(item["made_at"]["N"])
            )
            for some in batches(chunks, max_count=_ITEMS_PER_REQUEST)
            for item in self._get_many([f"claim#{chunk}" for chunk in some])
        }

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        # Transactions are used only to save round trips. The claims need not succeed together.
        return {
            chunk
            for some in batches(holders, max_count=_ITEMS_PER_REQUEST)
            for chunk in self._claim_together(pack, {chunk: holders[chunk] for chunk in some})
        }

    def members(self, pack: str) -> list[Run] | None:
        item = self._get(f"pack#{pack}")
        return None if item is None else _members_of(item)

    def seal(self, pack: str, members: Sequence[Run]) -> list[Run]:
        text = json.dumps([[each.id, each.record_ids] for each in members], separators=(",", ":"))
        return _members_of(self._put_first(f"pack#{pack}", members={"S": text}))

    def fate(self, pack: str) -> Fate | None:
        item = self._get(f"fate#{pack}")
        return None if item is None else Fate(item["fate"]["S"])

    def decide(self, pack: str, fate: Fate) -> Fate:
        return Fate(self._put_first(f"fate#{pack}", fate={"S": fate.value})["fate"]["S"])

    def _claim_together(self, pack: str, holders: Mapping[str, str | None]) -> list[str]:
        chunks = list(holders)
        for _ in range(_TRIES):
            puts: list[Any] = [
                {"Put": self._claim_put(chunk, pack, holders[chunk])} for chunk in chunks
            ]
            with self._calling():
                try:
                    self._client.transact_write_items(TransactItems=puts)
                except self._client.exceptions.TransactionCanceledException as error:
                    codes = [
                        each.get("Code") for each in error.response.get("CancellationReasons", [])
                    ]
                    if not codes or set(codes) - {
                        "None",
                        "ConditionalCheckFailed",
                        "TransactionConflict",
                    }:
                        raise
                else:
                    return chunks
            chunks = [chunk for chunk, code in zip(chunks, codes, strict=True) if code == "None"]
            if not chunks:
                break
        return []

    def _claim_put(self, chunk: str, pack: str, holder: str | None) -> Item:
        made_at = {"N": str(int(self._clock()))}
        item = self._item(f"claim#{chunk}", _CLAIM_LIFE, pack={"S": pack}, made_at=made_at)
        still_held = {
            "ConditionExpression": "#pack = :holder",
            "ExpressionAttributeNames": {"#pack": "pack"},
            "ExpressionAttributeValues": {":holder": {"S": holder}},
        }
        return {"TableName": self._table, "Item": item, **(still_held if holder else _IF_ABSENT)}

    def _put_first(self, key: str, **fields: object) -> Item:
        """Write the item unless its key exists. Returns the stored item, whoever wrote it."""
        item = self._item(key, _PACK_LIFE, **fields)
        with self._calling():
            try:
                self._client.put_item(TableName=self._table, Item=item, **_IF_ABSENT)
            except self._client.exceptions.ConditionalCheckFailedException:
                if standing := self._get(key):
                    return standing
                raise
        return item

    def _item(self, key: str, life: int, **fields: object) -> Item:
        return {KEY: {"S": key}, EXPIRY: {"N": str(int(self._clock()) + life)}, **fields}

    def _get(self, key: str) -> Item | None:
        with self._calling():
            found = self._client.get_item(
                TableName=self._table, Key={KEY: {"S": key}}, ConsistentRead=True
            )
        return found.get("Item")

    def _get_many(self, keys: Sequence[str]) -> Iterator[Item]:
        wanted: Any = {
            self._table: {"Keys": [{KEY: {"S": key}} for key in keys], "ConsistentRead": True}
        }
        for _ in range(_TRIES):
            with self._calling():
                response = self._client.batch_get_item(RequestItems=wanted)
            yield from response["Responses"].get(self._table, [])
            if not (wanted := response.get("UnprocessedKeys")):
                return
        raise DeferError(Defer.LEDGER_UNAVAILABLE, "UnprocessedKeys")

    @contextmanager
    def _calling(self) -> Iterator[None]:
        if self._deadline.seconds_left <= 0:
            raise DeferError(Defer.OUT_OF_TIME)
        try:
            yield
        except AWS_ERRORS as error:
            raise DeferError(Defer.LEDGER_UNAVAILABLE, error_code(error)) from None


def _members_of(item: Item) -> list[Run]:
    return [Run(chunk, tuple(record_ids)) for chunk, record_ids in json.loads(item["members"]["S"])]
