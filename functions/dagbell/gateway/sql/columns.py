"""The outbox's columns, as statements see them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from dagbell.contract.repairs import BadRequestError
from dagbell.core.reasons import Ignore, Reject, Unsent
from dagbell.gateway.sql.syntax import Statement, has_only

UNKNOWN = "<unknown>"

# `outbox list` works these two out. No row stores them.
_STORED_REASONS = sorted({*Reject, *Ignore, *Unsent} - {Unsent.WAITING, Unsent.LEASED})


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    kind: Literal["code", "event_id", "payload", "number", "time"]
    codes: Sequence[str] = ()
    shape: str = ""  # A pattern, for codes that cannot be listed.

    @property
    def pattern(self) -> str:
        return self.shape or "|".join(map(re.escape, self.codes))

    @property
    def sql(self) -> str:
        """A producer can write anything in a column of codes, so Spanner masks what is no code."""
        if self.kind != "code":
            return self.name
        return f"IF(NOT REGEXP_CONTAINS({self.name}, @{self.name}Codes), '{UNKNOWN}', {self.name})"


class Columns:
    """Shard is left out, because it is a hash of the event ID, which may be hidden."""

    def __init__(self, workflows: Collection[str]) -> None:
        self.all = [
            Column("EventId", "event_id"),
            Column("Workflow", "code", tuple(workflows)),
            Column("Payload", "payload"),
            Column("Status", "code", ("pending", "dead", "done")),
            Column("Reason", "code", tuple(map(str, _STORED_REASONS))),
            Column("Attempts", "number"),
            Column("DueAt", "time"),
            Column("LeaseOwner", "code", shape="[0-9a-f]{32}"),
            Column("LeaseExpiresAt", "time"),
            Column("CreatedAt", "time"),
            Column("DoneAt", "time"),
        ]

    @property
    def parameters(self) -> dict[str, object]:
        """The values that `Column.sql` needs."""
        return {f"{c.name}Codes": f"^(?:{c.pattern})$" for c in self.all if c.kind == "code"}

    def of(self, node: exp.Expr) -> Column:
        if isinstance(node, exp.Column) and has_only(node, "this"):
            for column in self.all:
                if column.name.lower() == node.name.lower():
                    return column
        names = ", ".join(each.name for each in self.all)
        raise BadRequestError(f"A plain column is needed here. The columns are {names}.")


def require_payload_whole(tree: Statement) -> None:
    selected = tree.expressions if isinstance(tree, exp.Select) else []
    whole = [each.this for each in selected if isinstance(each, exp.Column)]
    for name in tree.find_all(exp.Identifier):
        if name.name.lower() == "payload" and not any(name is each for each in whole):
            raise BadRequestError(
                "Payload can only be selected whole, under its own name, and comes back masked. "
                "Anywhere else, guesses could reveal it."
            )
