"""The values that a statement may compare a column with, or set it to."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sqlglot import exp

from dagbell.contract.repairs import BadRequestError
from dagbell.gateway.masking.messages import is_evident_id
from dagbell.gateway.sql.columns import UNKNOWN, Column
from dagbell.gateway.sql.syntax import UNIT_SECONDS, has_only

SECOND = 1_000_000  # Times are microseconds since 1970.
MAX_NUMBER = 999_999

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_TIME = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp()) * SECOND
_TIMES = (
    "A time is CURRENT_TIMESTAMP(), text such as '2026-12-24 05:00:00' between 1970 and 9998, or "
    "TIMESTAMP_ADD or TIMESTAMP_SUB of a time and an INTERVAL of SECOND, MINUTE, HOUR or DAY."
)


def value_for(column: Column, node: exp.Expr, now: int) -> str | int:
    """Only a value that masking would show is accepted, so no comparison can test a guess."""
    if isinstance(node, exp.Null):
        raise BadRequestError("Nothing equals NULL. Use IS NULL or IS NOT NULL.")
    if column.kind == "number":
        return number(node, column.name)
    if column.kind == "time":
        return time(node, now)
    value = text(node, column.name)
    if column.kind == "event_id":
        if is_evident_id(value):
            return value
        raise BadRequestError(
            "EventId can be compared only with an ID that masking shows: a UUID, or one shaped "
            "like evt_12ab."
        )
    if value == UNKNOWN or re.fullmatch(column.pattern, value):
        return value
    codes = ", ".join(column.codes) or "a lease's ID"
    raise BadRequestError(f"{column.name} is one of: {codes}. Any other value reads {UNKNOWN}.")


def text(node: exp.Expr, what: str) -> str:
    if isinstance(node, exp.Literal) and node.is_string:
        return node.name
    raise BadRequestError(f"{what} takes text in quotes.")


def number(node: exp.Expr | None, what: str) -> int:
    if isinstance(node, exp.Literal) and re.fullmatch(r"[0-9]{1,6}", node.name):
        return int(node.name)
    raise BadRequestError(f"{what} takes a whole number from 0 to {MAX_NUMBER:,}.")


def time(node: exp.Expr, now: int) -> int:
    found = _time(node, now)
    if found is None or not 0 <= found < _LAST_TIME:
        raise BadRequestError(_TIMES)
    return found


def _time(node: exp.Expr, now: int) -> int | None:
    match node:
        case exp.CurrentTimestamp() if has_only(node):
            return now
        case exp.Literal(is_string=True):
            return _written_time(node.name)
        case exp.Timestamp() if has_only(node, "this", "with_tz") and node.this:
            return _time(node.this, now)
        case exp.Cast() if has_only(node, "this", "to") and node.to.is_type("timestamptz"):
            return _time(node.this, now)
        case exp.TimestampAdd() | exp.TimestampSub():
            if seconds := UNIT_SECONDS.get(node.text("unit").upper()):
                sign = 1 if isinstance(node, exp.TimestampAdd) else -1
                step = number(node.expression, "INTERVAL") * seconds * SECOND
                return time(node.this, now) + sign * step
    return None


def _written_time(written: str) -> int | None:
    with suppress(ValueError):
        instant = datetime.fromisoformat(written.removesuffix(" UTC"))
        return (instant.replace(tzinfo=instant.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return None
