"""Checks the form of an UPDATE or a DELETE, and reads what an UPDATE sets."""

from sqlglot import exp

from dagbell.contract.repairs import BadRequestError
from dagbell.gateway.sql import values
from dagbell.gateway.sql.columns import Columns
from dagbell.gateway.sql.syntax import has_only

_ALLOWED = (
    "An UPDATE can set Status to 'pending' or 'dead', DueAt to a time, and LeaseOwner and "
    "LeaseExpiresAt to NULL, each once."
)


def sets_of(tree: exp.Update | exp.Delete, columns: Columns, now: int) -> dict[str, str | int]:
    """The new `status` and `due_at`, where given. Every update ends the lease, asked or not."""
    if not has_only(tree, "this", "tables", "expressions", "where"):
        raise BadRequestError("A change has a table and a WHERE, an UPDATE has SET, and no more.")
    if isinstance(tree, exp.Update) and not tree.expressions:
        raise BadRequestError(_ALLOWED)
    sets: dict[str, str | int] = {}
    for node in tree.expressions:
        if not isinstance(node, exp.EQ):
            raise BadRequestError(_ALLOWED)
        match columns.of(node.left).name, node.right:
            case "Status", exp.Literal(name="pending" | "dead" as status) if "status" not in sets:
                sets["status"] = status
            case "DueAt", value if "due_at" not in sets:
                due_at = values.time(value, now)
                sets["due_at"] = due_at if due_at > now else 0  # 0 is "when the plan is run".
            case "LeaseOwner" | "LeaseExpiresAt", exp.Null():
                pass
            case _:
                raise BadRequestError(_ALLOWED)
    return sets
