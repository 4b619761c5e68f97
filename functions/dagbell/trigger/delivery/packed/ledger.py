"""The ledger's items in DynamoDB. packed.py has the protocol.

| Key             | Holds                                   | Changes                        |
|-----------------|-----------------------------------------|--------------------------------|
| claim#CHUNK     | the pack that means to carry a chunk    | only by a conditional takeover |
| claim#rerun#... | a step of a rerun, as dated.py explains | likewise                       |
| pack#PACK       | its members: chunks with their IDs      | never                          |
| offer#PACK#HASH | the members behind one list of IDs      | to members with the same IDs   |
| fate#PACK       | which members the pack's run holds      | not once that is known         |
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from dagbell.contract.tables import KEY
from dagbell.core.batching import batches
from dagbell.core.runs import Run, digest
from dagbell.trigger.common.dynamodb import (
    CLAIM_LIFE,
    HOLDER_LIFE,
    IF_ABSENT,
    ITEMS_PER_REQUEST,
    TRIES,
    Condition,
    Item,
    Table,
    calling_dynamodb,
    if_still,
)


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


class DynamoLedger(Table, Ledger):
    def claims(self, chunks: Sequence[str]) -> dict[str, Claim]:
        return {
            chunk: Claim(item["pack"]["S"], float(item["made_at"]["N"]))
            for chunk, item in self._get_many("claim#", chunks).items()
        }

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        # Transactions are used only to save round trips. The claims need not succeed together.
        return {
            chunk
            for some in batches(holders, max_count=ITEMS_PER_REQUEST)
            for chunk in self._claim_together(pack, {chunk: holders[chunk] for chunk in some})
        }

    def seal_of(self, pack: str) -> Seal | None:
        item = self._get(f"pack#{pack}")
        return None if item is None else _seal_in(item)

    def seal(self, pack: str, members: Sequence[Run]) -> Seal:
        listed = _as_json([[each.id, each.record_ids] for each in members])
        return _seal_in(self._put_if(IF_ABSENT, f"pack#{pack}", members=listed, format={"N": "2"}))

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
        for _ in range(TRIES):
            lost = self._put_together([self._claim(each, pack, holders[each]) for each in chunks])
            chunks = [chunk for place, chunk in enumerate(chunks) if place not in lost]
            if not (lost and chunks):
                return chunks
        return []

    def _claim(self, chunk: str, pack: str, holder: str | None) -> tuple[Item, Condition]:
        made_at = {"N": str(int(self._clock()))}
        item = self._item(f"claim#{chunk}", CLAIM_LIFE, pack={"S": pack}, made_at=made_at)
        return item, if_still("pack", {"S": holder}) if holder else IF_ABSENT

    def _put_if(self, condition: Condition, key: str, **fields: object) -> Item:
        """Write the item if the condition holds. Returns the stored item, whoever wrote it."""
        item = self._item(key, HOLDER_LIFE, **fields)
        with calling_dynamodb(self._deadline):
            try:
                self._client.put_item(TableName=self._table, Item=item, **condition)
            except self._client.exceptions.ConditionalCheckFailedException:
                if standing := self._get(key):
                    return standing
                raise
        return item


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
