"""Claims in the ledger, by which one function gets the sole right to a chunk of a pack.

The item `claim#NAME` names its holder, and passes to another only by a conditional write.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from dagbell.core.deferrals import DeferError
from dagbell.trigger.common.dynamodb import MESSAGE_LIFE, Item, Table, if_still

_HOLDER = "pack"  # The attribute's name, even if the holder is not a pack.


@dataclass(frozen=True, slots=True)
class Claim:
    holder: str
    made_at: float


def read_claims(table: Table, names: Iterable[str]) -> dict[str, Claim]:
    found = table.get_many("claim#", names)
    return {name: Claim(item[_HOLDER], item["made_at"]) for name, item in found.items()}


def take_claims(table: Table, holder: str, seen: Mapping[str, str | None]) -> set[str]:
    """Take each of up to 100 claims whose holder is still the one seen. Returns those won."""
    fields: Item = {_HOLDER: holder, "made_at": int(table.clock())}
    items = {name: table.item(f"claim#{name}", MESSAGE_LIFE, **fields) for name in seen}
    new = {name: item for name, item in items.items() if not seen[name]}
    held = {name: [(items[name], if_still(_HOLDER, by))] for name, by in seen.items() if by}
    won: set[str] = set()
    failure = None
    for claim in (partial(table.insert, new), partial(table.put_groups, held)):
        try:
            won.update(claim())
        except DeferError as error:  # A claim that keeps failing must not hold up the rest.
            failure = error
    if failure and not won:
        raise failure
    # If a reply is lost, boto3 sends the request again, and then loses to its own first try.
    lost = read_claims(table, (name for name in seen if name not in won and not failure))
    return won | {name for name, claim in lost.items() if claim.holder == holder}
