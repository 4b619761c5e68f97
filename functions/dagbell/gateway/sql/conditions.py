"""Builds our own WHERE clause from a statement's."""

import re
from collections import defaultdict

from sqlglot import exp

from dagbell.contract.repairs import BadRequestError
from dagbell.gateway.sql import values
from dagbell.gateway.sql.columns import Column, Columns
from dagbell.gateway.sql.syntax import has_only

_OPERATORS = {exp.EQ: "=", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MAX_VALUES = 100
_ALLOWED = (
    "A condition compares a column with a value, by =, !=, <, <=, >, >=, IN, BETWEEN, LIKE or "
    "IS NULL. Conditions can be joined with AND, OR and NOT."
)


class Condition:
    def __init__(self, where: exp.Where | None, columns: Columns, now: int) -> None:
        self._columns = columns
        self._now = now
        self._where = where
        self.parameters = columns.parameters
        # Each column that it reads, and the values that it compares that column with.
        self.compared: defaultdict[Column, list[str | int]] = defaultdict(list)
        self.sql = self._build(where.this) if where else "TRUE"

    @property
    def excludes_done_rows(self) -> bool:
        """Whether it plainly does, so that the index of unfinished rows has every match."""
        return self._where is not None and self._excludes_done(self._where.this)

    def _excludes_done(self, node: exp.Expr) -> bool:
        node = node.unnest()
        if isinstance(node, exp.And):
            return self._excludes_done(node.left) or self._excludes_done(node.right)
        if not isinstance(node, exp.EQ | exp.NEQ | exp.In):
            return False
        is_about_status = any(
            self._columns.of(c).name == "Status" for c in node.find_all(exp.Column)
        )
        names_done = any(each.name == "done" for each in node.find_all(exp.Literal))
        return is_about_status and names_done == isinstance(node, exp.NEQ)

    def _build(self, node: exp.Expr) -> str:
        match node:
            case exp.Paren():
                return self._build(node.this)
            case exp.And() | exp.Or():
                return f"({self._build(node.left)} {node.key.upper()} {self._build(node.right)})"
            case exp.Not():
                return f"(NOT {self._build(node.this)})"
        return f"({self._comparison(node)})"

    def _comparison(self, node: exp.Expr) -> str:
        negation = "NOT " if node.args.get("negate") else ""
        match node:
            case exp.Binary() if type(node) in _OPERATORS:
                return self._binary(node, _OPERATORS[type(node)])
            case exp.Is(expression=exp.Null()):
                return f"{self._column(node.this).sql} IS {negation}NULL"
            case exp.In() if has_only(node, "this", "expressions") and node.expressions:
                column = self._column(node.this)
                listed = ", ".join(self._value(column, each) for each in node.expressions)
                return f"{column.sql} IN ({listed})"
            case exp.Between() if has_only(node, "this", "low", "high"):
                column = self._column(node.this, "number", "time")
                low, high = (self._value(column, node.args[end]) for end in ("low", "high"))
                return f"{column.sql} BETWEEN {low} AND {high}"
            case exp.Like():
                column, pattern = self._column(node.this, "code"), values.text(node.right, "LIKE")
                if re.fullmatch(r"[\w%-]{1,64}", pattern, re.ASCII):
                    return f"{column.sql} {negation}LIKE {self._bound(pattern)}"
                raise BadRequestError("LIKE takes up to 64 letters, digits, %, _ and -.")
        raise BadRequestError(_ALLOWED)

    def _binary(self, node: exp.Binary, operator: str) -> str:
        kinds = () if operator in {"=", "!="} else ("number", "time")
        left, right = node.left, node.right
        if isinstance(left, exp.Column):
            column = self._column(left, *kinds)
            return f"{column.sql} {operator} {self._value(column, right)}"
        if isinstance(right, exp.Column):
            column = self._column(right, *kinds)
            return f"{self._value(column, left)} {operator} {column.sql}"
        raise BadRequestError(_ALLOWED)

    def _column(self, node: exp.Expr, *kinds: str) -> Column:
        column = self._columns.of(node)
        if column.kind == "payload" or (kinds and column.kind not in kinds):
            raise BadRequestError(
                f"{column.name} cannot be compared in that way. <, > and BETWEEN are for numbers "
                "and times, and LIKE is for Workflow, Status, Reason and LeaseOwner."
            )
        self.compared.setdefault(column, [])
        return column

    def _value(self, column: Column, node: exp.Expr) -> str:
        value = values.value_for(column, node, self._now)
        self.compared[column].append(value)
        return (
            f"TIMESTAMP_MICROS({self._bound(value)})"
            if column.kind == "time"
            else self._bound(value)
        )

    def _bound(self, value: str | int) -> str:
        number = len(self.parameters) - len(self._columns.parameters)
        if number >= _MAX_VALUES:
            raise BadRequestError(f"A condition can have up to {_MAX_VALUES} values.")
        self.parameters[f"value{number}"] = value
        return f"@value{number}"
