"""The packs' items in DynamoDB. delivery/claims.py has the claims that point to them.

| Key             | Holds                              | Changes                      |
|-----------------|------------------------------------|------------------------------|
| pack#PACK       | its members: chunks with their IDs | never                        |
| pack#PACK#N     | the rest of a long list of members | never                        |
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

_BYTES_AN_ITEM = 390_000  # DynamoDB allows 400 kB.


@dataclass(frozen=True, slots=True)
class PackLedger:
    table: Table

    def sealed(self, name: str) -> Pack | None:
        """The pack without its fate, or None if it is not sealed yet."""
        item = self.table.get(f"pack#{name}")
        return self._pack_in(item, name) if item else None

    def seal(self, name: str, members: Sequence[Run]) -> Pack:
        """Fix the pack's members, unless it is already sealed. Returns the pack as stored."""
        listed = compact_json([[each.id, each.record_ids] for each in members])
        first, *rest = (
            listed[start : start + _BYTES_AN_ITEM]
            for start in range(0, len(listed), _BYTES_AN_ITEM)
        )
        for number, text in enumerate(rest):  # Only the pack's own worker has members to list.
            self._put(f"pack#{name}#{number}", {}, members=text)
        fields: Item = {"members": first, "format": 2} | ({"pages": len(rest)} if rest else {})
        stored = self._put(f"pack#{name}", if_still("members", None), **fields)
        is_ours = stored.items() >= fields.items()
        return Pack(name, members) if is_ours else self._pack_in(stored, name)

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

    def _pack_in(self, item: Item, name: str) -> Pack:
        """0.2.0 cannot parse the start of a list that has pages, so it leaves that pack alone."""
        numbers = list(map(str, range(item.get("pages", 0))))
        pages = self.table.get_many(f"pack#{name}#", numbers)
        listed = item["members"] + "".join(pages[number]["members"] for number in numbers)
        members = [Run(key, tuple(record_ids)) for key, record_ids in json.loads(listed)]
        return Pack(name, members, is_indivisible="format" not in item)

    def _put(self, key: str, condition: Condition, **fields: str | int) -> Item:
        """Write the item if the condition holds. Returns the stored item, whoever wrote it."""
        item = self.table.item(key, HOLDER_LIFE, **fields)
        if stored := item if self.table.put(item, condition) else self.table.get(key):
            return stored
        raise DeferError(Defer.LEDGER_UNAVAILABLE, "ConditionalCheckFailedException")


def _offer_key(pack: Pack, record_ids: Sequence[str]) -> str:
    return f"offer#{pack.name}#{digest(record_ids)}"


def _fate_in(item: Item) -> Fate:
    """0.1.0 stored only the state."""
    carried = tuple(json.loads(item.get("carried", "[]")))
    return Fate(State(item["fate"]), item.get("smallest_offer", 0), carried)
