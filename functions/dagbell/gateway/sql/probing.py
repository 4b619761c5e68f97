"""Finds out whether a condition is real, by trying it on rows that could exist.

A condition such as `Attempts >= 0` looks like a choice, but no row could fail it. Spanner does the
trying, so that the answer follows its own rules for NULL and LIKE.
"""

from typing import TYPE_CHECKING

from dagbell.contract.repairs import ALL_WORKFLOWS
from dagbell.gateway.sql.columns import UNKNOWN, Column
from dagbell.gateway.sql.conditions import Condition
from dagbell.gateway.sql.values import MAX_NUMBER, SECOND

if TYPE_CHECKING:
    from dagbell.outbox.database import Database

_FIVE_YEARS = 5 * 365 * 86_400 * SECOND
_CAN_BE_NULL = {"Reason", "LeaseOwner", "LeaseExpiresAt"}


def could_spare_a_row(database: "Database", condition: Condition, workflow: str, now: int) -> bool:
    """Whether an unfinished row of this workflow could fail the condition."""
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
        low, high = 0, MAX_NUMBER
    else:
        low, high = now - _FIVE_YEARS, now - 1 if column.name == "CreatedAt" else now + _FIVE_YEARS
    near = (int(each) + step for each in compared for step in (0, 1))
    return {low, high, *(each for each in near if low <= each <= high)}
