"""The ledger's items in DynamoDB. Every read is consistent. packed.py has the protocol.

| Key             | Holds                                   | Changes                        |
|-----------------|-----------------------------------------|--------------------------------|
| claim#CHUNK     | the pack that means to carry a chunk    | only by a conditional takeover |
| claim#rerun#... | a step of a rerun, as dated.py explains | likewise                       |
| pack#PACK       | its members: chunks with their IDs      | never                          |
| offer#PACK#HASH | the members behind one list of IDs      | to members with the same IDs   |
| fate#PACK       | which members the pack's run holds      | not once that is known         |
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
from dagbell.core.runs import Run, digest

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


@dataclass(frozen=True, slots=True)
class Seal:
    members: list[Run]
    # 0.1.0 sealed its packs on the understanding that all their members run together.
    is_indivisible: bool = False


class State(StrEnum):
    DELIVERED = "delivered"  # The run holds every member.
    NARROWED = "narrowed"  # A run with only some members may have been asked for.
    CLOSED = "closed"  # The run of a narrowed pack exists, and holds the members in `carried`.
    # Only 0.1.0 wrote these two.
    SPLIT = "split"  # Each half is a pack, named by a hash of this one's name.
    REFUSED = "refused"  # Airflow refused the only member. It counts as having no fate.


@dataclass(frozen=True, slots=True)
class Fate:
    state: State
    smallest_offer: int = 0  # The fewest members that have been offered without success.
    carried: tuple[int, ...] = ()  # Places in the list of members.

    @property
    def replaces(self) -> list[State]:
        if self.state is State.DELIVERED:
            return [State.REFUSED]
        return [State.REFUSED, State.NARROWED]


class Ledger(Protocol):
    def claims(self, chunks: Sequence[str]) -> dict[str, Claim]:
        """The claims that exist on these chunks."""

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        """Claim each chunk whose holder is still the one given. Returns those that were won."""

    def seal_of(self, pack: str) -> Seal | None:
        """None if the pack is not sealed yet."""

    def seal(self, pack: str, members: Sequence[Run]) -> Seal:
        """Fix the pack's members, unless it is already sealed. Returns the stored seal."""

    def fate(self, pack: str) -> Fate | None: ...

    def decide(self, pack: str, fate: Fate) -> Fate:
        """Record the fate, unless there is one that it may not replace. Returns the stored fate."""

    def note_offer(self, pack: str, record_ids: Sequence[str], places: Sequence[int]) -> None:
        """Record which members a run with these IDs would hold."""

    def offer(self, pack: str, record_ids: Sequence[str]) -> tuple[int, ...] | None:
        """The places of the members that were offered with these IDs."""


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

    def seal_of(self, pack: str) -> Seal | None:
        item = self._get(f"pack#{pack}")
        return None if item is None else _seal_in(item)

    def seal(self, pack: str, members: Sequence[Run]) -> Seal:
        listed = _as_json([[each.id, each.record_ids] for each in members])
        return _seal_in(self._put_if(_IF_ABSENT, f"pack#{pack}", members=listed, format={"N": "2"}))

    def fate(self, pack: str) -> Fate | None:
        item = self._get(f"fate#{pack}")
        return None if item is None else _fate_in(item)

    def decide(self, pack: str, fate: Fate) -> Fate:
        states = {f":{each.value}": {"S": each.value} for each in fate.replaces}
        if_replaceable = {
            "ConditionExpression": f"attribute_not_exists(#key) OR fate IN ({', '.join(states)})",
            "ExpressionAttributeNames": {"#key": KEY},
            "ExpressionAttributeValues": states,
        }
        stored = self._put_if(
            if_replaceable,
            f"fate#{pack}",
            fate={"S": fate.state.value},
            smallest_offer={"N": str(fate.smallest_offer)},
            carried=_as_json(fate.carried),
        )
        return _fate_in(stored)

    def note_offer(self, pack: str, record_ids: Sequence[str], places: Sequence[int]) -> None:
        self._put_if({}, _offer_key(pack, record_ids), places=_as_json(places))

    def offer(self, pack: str, record_ids: Sequence[str]) -> tuple[int, ...] | None:
        item = self._get(_offer_key(pack, record_ids))
        return None if item is None else tuple(json.loads(item["places"]["S"]))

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

    def _put_if(self, condition: Mapping[str, Any], key: str, **fields: object) -> Item:
        """Write the item if the condition holds. Returns the stored item, whoever wrote it."""
        item = self._item(key, _PACK_LIFE, **fields)
        with self._calling():
            try:
                self._client.put_item(TableName=self._table, Item=item, **condition)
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


def _offer_key(pack: str, record_ids: Sequence[str]) -> str:
    return f"offer#{pack}#{digest(record_ids)}"


def _as_json(value: object) -> dict[str, str]:
    return {"S": json.dumps(value, separators=(",", ":"))}


def _seal_in(item: Item) -> Seal:
    members = [Run(key, tuple(record_ids)) for key, record_ids in json.loads(item["members"]["S"])]
    return Seal(members, is_indivisible="format" not in item)


def _fate_in(item: Item) -> Fate:
    state = State(item["fate"]["S"])
    if "carried" not in item:  # 0.1.0 stored only the state.
        return Fate(state)
    return Fate(state, int(item["smallest_offer"]["N"]), tuple(json.loads(item["carried"]["S"])))
