"""Builds our own SELECT from a statement's: its results, groups, order and limit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dagbell.contract.repairs import BadRequestError
from dagbell.gateway.sql import values
from dagbell.gateway.sql.columns import Column, Columns
from dagbell.gateway.sql.syntax import has_only

MAX_ROWS = 1000
MAX_ROWS_WITH_PAYLOAD = 50  # Each payload is read and masked by itself.

_CLAUSES = ("expressions", "distinct", "from_", "where", "group", "order", "limit", "offset")
_ALLOWED = (
    "A SELECT can have DISTINCT, WHERE, GROUP BY, ORDER BY, LIMIT and OFFSET, in plain forms."
)
_RESULTS = "A SELECT can give *, columns, COUNT(*), and COUNT, MIN or MAX of a column."
# They keep OFFSET's pages apart. The hash tells no more than the one that names a row in a listing.
_TIE_BREAKERS = ("CreatedAt", "FARM_FINGERPRINT(CONCAT(RowWorkflow, '/', EventId))")


@dataclass(frozen=True, slots=True)
class Result:
    sql: str
    heading: str = field(compare=False)
    column: Column | None = field(compare=False)  # None for an aggregate.

    @property
    def is_hidden(self) -> bool:
        """Whether it is masked only after Spanner has answered."""
        return self.column is not None and self.column.kind in {"event_id", "payload"}


class Select:
    def __init__(self, tree: exp.Select, columns: Columns) -> None:
        self._columns = columns
        if not has_only(tree, *_CLAUSES):
            raise BadRequestError(_ALLOWED)
        if not tree.expressions:
            raise BadRequestError(_RESULTS)
        self.results = [each for node in tree.expressions for each in self._selected(node)]
        self._groups = self._grouping(tree)
        self._order = [self._ordering(each) for each in _listed(tree, "order")]
        self._require_grouped()
        self.has_payload = any(each.sql == "Payload" for each in self.results)
        self.asked_rows = _count(tree, "limit")
        self.offset = _count(tree, "offset") or 0

    @property
    def max_rows(self) -> int:
        most = MAX_ROWS_WITH_PAYLOAD if self.has_payload else MAX_ROWS
        return most if self.asked_rows is None else min(self.asked_rows, most)

    @property
    def parts(self) -> dict[str, str]:
        """The parts of the statements `select_open` and `select_any` in queries.sql."""
        readable = [each for each in self._columns.all if each.kind != "payload"]
        order = [term for _, terms in self._order for term in terms]
        order += [each.sql for each in self._groups] if self._is_grouped else _TIE_BREAKERS
        results = ["0" if each.sql == "Payload" else each.sql for each in self.results]
        key = ["Shard", "EventId", "RowWorkflow"] if self.has_payload else []
        return {
            # They are renamed, so that a column that is selected twice is not ambiguous.
            "results": ", ".join(f"{sql} AS result{n}" for n, sql in enumerate([*results, *key])),
            "columns": ", ".join(f"{each.sql} AS {each.name}" for each in readable),
            "grouping": _clause("GROUP BY", [each.sql for each in self._groups]),
            "ordering": _clause("ORDER BY", order),
        }

    @property
    def _is_grouped(self) -> bool:
        return bool(self._groups) or any(each.column is None for each in self.results)

    def _selected(self, node: exp.Expr) -> list[Result]:
        if isinstance(node, exp.Star) and has_only(node):
            return list(map(_plain, self._columns.all))
        if not isinstance(node, exp.Alias):
            return [self._result(node)]
        if not re.fullmatch(r"\w{1,64}", node.alias, re.ASCII):
            raise BadRequestError("An alias is up to 64 letters, digits and underscores.")
        return [replace(self._result(node.this), heading=node.alias)]

    def _result(self, node: exp.Expr) -> Result:
        if isinstance(node, exp.Column):
            return _plain(self._columns.of(node))
        if isinstance(node, exp.Count | exp.Min | exp.Max) and has_only(node, "this", "big_int"):
            if isinstance(node.this, exp.Column):
                sql = f"{node.key.upper()}({_comparable(self._result(node.this)).sql})"
                return Result(sql, sql, None)
            if isinstance(node, exp.Count) and node.this in (exp.Star(), exp.Literal.number(1)):
                return Result("COUNT(*)", "COUNT(*)", None)
        raise BadRequestError(_RESULTS)

    def _referred_to(self, node: exp.Expr) -> Result:
        """What a position, an alias or an expression in GROUP BY or ORDER BY stands for."""
        if isinstance(node, exp.Literal):
            if not 1 <= (position := values.number(node, "A position")) <= len(self.results):
                raise BadRequestError(f"A position is from 1 to {len(self.results)}.")
            return _comparable(self.results[position - 1])
        name = node.name.lower() if isinstance(node, exp.Column) and has_only(node, "this") else ""
        named = next((each for each in self.results if each.heading.lower() == name), None)
        return _comparable(named or self._result(node))

    def _grouping(self, tree: exp.Select) -> list[Result]:
        groups = list(map(self._referred_to, _listed(tree, "group")))
        if distinct := tree.args.get("distinct"):
            if groups or not has_only(distinct):
                raise BadRequestError("Use either a plain DISTINCT or GROUP BY.")
            groups = list(map(_comparable, self.results))
        if any(each.column is None for each in groups):
            raise BadRequestError("GROUP BY and DISTINCT take only columns.")
        return list(dict.fromkeys(groups))

    def _ordering(self, node: exp.Expr) -> tuple[Result, list[str]]:
        if not has_only(node, "this", "desc", "nulls_first"):
            raise BadRequestError(_ALLOWED)
        result, is_descending = self._referred_to(node.this), bool(node.args.get("desc"))
        direction = " DESC" if is_descending else ""
        # Spanner takes NULL as the least value, and has no NULLS FIRST or NULLS LAST.
        moves_nulls = bool(node.args.get("nulls_first")) == is_descending
        nulls = [f"{result.sql} IS NULL{direction}"] if moves_nulls else []
        return result, [*nulls, f"{result.sql}{direction}"]

    def _require_grouped(self) -> None:
        used = [*self.results, *(result for result, _ in self._order)]
        if self._groups or any(each.column is None for each in used):
            for each in used:
                if each.column and each not in self._groups:
                    raise BadRequestError(f"{each.sql} must be in GROUP BY, or be left out.")


def _plain(column: Column) -> Result:
    return Result(column.name, column.name, column)


def _comparable(result: Result) -> Result:
    if result.is_hidden:
        raise BadRequestError(
            f"{result.sql} can be selected, but not ordered, grouped or put in a function, "
            "because that could reveal what masking hides."
        )
    return result


def _listed(tree: exp.Select, clause: str) -> list[exp.Expr]:
    node = tree.args.get(clause)
    if node and not has_only(node, "expressions"):
        raise BadRequestError(_ALLOWED)
    return list(node.expressions) if node else []


def _count(tree: exp.Select, clause: str) -> int | None:
    node = tree.args.get(clause)
    if node and not has_only(node, "expression"):
        raise BadRequestError(_ALLOWED)
    return values.number(node.expression, clause.upper()) if node else None


def _clause(keywords: str, terms: Sequence[str]) -> str:
    return f"{keywords} {', '.join(terms)}" if terms else ""
