"""The packs' items in DynamoDB. delivery/claims.py has the claims that point to them.

| Key             | Holds                              | Changes                      |
|-----------------|------------------------------------|------------------------------|
| pack#PACK       | its members: chunks with their IDs | never                        |
| offer#PACK#HASH | the members behind one list of IDs | to members with the same IDs |
| fate#PACK       | which members the pack's run holds | not once that is known       |
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import Run, compact_json, digest
from dagbell.trigger.common.dynamodb import HOLDER_LIFE, Condition, Item, Table, if_still, only_if
from dagbell.trigger.delivery.packed.pack import Fate, Keys, Pack, State


@dataclass(frozen=True, slots=True)
class PackLedger:
    table: Table

    def sealed(self, name: str) -> Pack | None:
        """The pack without its fate, or None if it is not sealed yet."""
        item = self.table.get(f"pack#{name}")
        return _pack_in(item, name) if item else None

    def seal(self, name: str, members: Sequence[Run]) -> Pack:
        """Fix the pack's members, unless it is already sealed. Returns the pack as stored."""
        listed = compact_json([[each.id, each.record_ids] for each in members])
        if_new = if_still("members", None)
        return _pack_in(self._put(f"pack#{name}", if_new, members=listed, format=2), name)

    def fate(self, name: str) -> Fate | None:
        item = self.table.get(f"fate#{name}")
        return _fate_in(item) if item else None

    def decide(self, name: str, fate: Fate) -> Fate:
        """Record the fate, unless there is one that it may not replace. Returns the stored fate."""
        replaced = {"refused": State.REFUSED.value}
        if fate.state is not State.DELIVERED:  # A narrowed pack is never assumed to be whole.
            replaced["narrowed"] = State.NARROWED.value
        states = ", ".join(f":{each}" for each in replaced)
        stored = self._put(
            f"fate#{name}",
            only_if(f"attribute_not_exists(#key) OR fate IN ({states})", **replaced),
            fate=fate.state.value,
            smallest_offer=fate.smallest_offer,
            carried=compact_json(fate.carried),
        )
        return _fate_in(stored)

    def note_offer(self, pack: Pack, keys: Keys) -> None:
        """Record which members a run with their IDs would hold."""
        places = compact_json(pack.places_of(keys))
        self._put(_offer_key(pack, pack.ids_of(keys)), {}, places=places)

    def offer(self, pack: Pack, record_ids: Sequence[str]) -> tuple[int, ...] | None:
        """The places of the members that were offered with these IDs."""
        item = self.table.get(_offer_key(pack, record_ids))
        return tuple(json.loads(item["places"])) if item else None

    def _put(self, key: str, condition: Condition, **fields: str | int) -> Item:
        """Write the item if the condition holds. Returns the stored item, whoever wrote it."""
        item = self.table.item(key, HOLDER_LIFE, **fields)
        if stored := item if self.table.put(item, condition) else self.table.get(key):
            return stored
        raise DeferError(Defer.LEDGER_UNAVAILABLE, "ConditionalCheckFailedException")


def _offer_key(pack: Pack, record_ids: Sequence[str]) -> str:
    return f"offer#{pack.name}#{digest(record_ids)}"


def _pack_in(item: Item, name: str) -> Pack:
    members = [Run(key, tuple(record_ids)) for key, record_ids in json.loads(item["members"])]
    return Pack(name, members, is_indivisible="format" not in item)


def _fate_in(item: Item) -> Fate:
    """0.1.0 stored only the state."""
    carried = tuple(json.loads(item.get("carried", "[]")))
    return Fate(State(item["fate"]), item.get("smallest_offer", 0), carried)
