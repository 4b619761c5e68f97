"""Claims in the ledger, by which one function gets the sole right to a chunk of a pack.

The item `claim#NAME` names its holder, and passes to another only by a conditional write.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dagbell.core.batching import batches
from dagbell.trigger.common.dynamodb import (
    ITEMS_PER_REQUEST,
    MESSAGE_LIFE,
    Condition,
    Item,
    Table,
    if_still,
)

_HOLDER = "pack"  # The attribute's name, even if the holder is not a pack.


@dataclass(frozen=True, slots=True)
class Claim:
    holder: str
    made_at: float


def read_claims(table: Table, names: Iterable[str]) -> dict[str, Claim]:
    found = table.get_many("claim#", names)
    return {name: Claim(item[_HOLDER], item["made_at"]) for name, item in found.items()}


def take_claims(table: Table, holder: str, seen: Mapping[str, str | None]) -> set[str]:
    """Take each claim whose holder is still the one that was seen. Returns those that were won."""

    def put_of(name: str) -> tuple[Item, Condition]:
        fields: Item = {_HOLDER: holder, "made_at": int(table.clock())}
        return table.item(f"claim#{name}", MESSAGE_LIFE, **fields), if_still(_HOLDER, seen[name])

    return {
        won
        for some in batches(seen, max_count=ITEMS_PER_REQUEST)
        for won in table.put_groups({name: [put_of(name)] for name in some})
    }
