"""Checks an UPDATE or a DELETE: its form, what it sets, and whether its condition is real."""

from typing import TYPE_CHECKING

from sqlglot import exp

from dagbell.contract.repairs import ALL_WORKFLOWS, BadRequestError
from dagbell.gateway.sql import values
from dagbell.gateway.sql.columns import UNKNOWN, Column, Columns
from dagbell.gateway.sql.conditions import Condition
from dagbell.gateway.sql.syntax import has_only

if TYPE_CHECKING:
    from dagbell.outbox.database import Database

_FIVE_YEARS = 5 * 365 * 86_400 * values.SECOND
_CAN_BE_NULL = {"Reason", "LeaseOwner", "LeaseExpiresAt"}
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


def could_spare_a_row(database: "Database", condition: Condition, workflow: str, now: int) -> bool:
    """Whether an unfinished row of this workflow could fail the condition.

    A condition such as `Attempts >= 0` looks like a choice, but no row could fail it. Spanner tries
    it on rows that could exist, so that the answer follows its own rules for NULL and LIKE.
    """
    parameters, sources = dict(condition.parameters), []
    for column, compared in condition.compared.items():
        nothing = [None] if column.name in _CAN_BE_NULL else []
        if column.kind in {"code", "event_id"}:
            parameters[f"{column.name}Probes"] = [*_texts(column, compared, workflow), *nothing]
            array = f"@{column.name}Probes"
        else:
            numbers = [*map(str, _numbers(column, compared, now)), *("NULL" for _ in nothing)]
            listed = "NULL" if column.name == "DoneAt" else ", ".join(numbers)
            each = "TIMESTAMP_MICROS(n)" if column.kind == "time" else "n"
            array = f"ARRAY(SELECT {each} FROM UNNEST([{listed}]) AS n)"  # noqa: S608 (only numbers)
        sources.append(f"UNNEST({array}) AS {column.name}")
    parts = {"rows": " CROSS JOIN ".join(sources), "condition": condition.sql}
    return bool(database.read_built("first_spared", parts, parameters))


def _texts(column: Column, compared: list[str | int], workflow: str) -> list[str]:
    if column.name == "Status":
        return ["pending", "dead"]
    if column.name == "Workflow" and workflow != ALL_WORKFLOWS:
        return [workflow]
    return [*(column.codes or map(str, compared)), UNKNOWN]


def _numbers(column: Column, compared: list[str | int], now: int) -> set[int]:
    """The ends of the column's range, and a value at and just after each boundary within it."""
    if column.kind == "number":
        low, high = 0, values.MAX_NUMBER
    else:
        low, high = now - _FIVE_YEARS, now - 1 if column.name == "CreatedAt" else now + _FIVE_YEARS
    near = (int(each) + step for each in compared for step in (0, 1))
    return {low, high, *(each for each in near if low <= each <= high)}
