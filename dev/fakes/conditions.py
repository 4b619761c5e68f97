"""DynamoDB's condition and filter expressions, on attributes at the top of an item."""

import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from fakes.aws import Json

# Both take an item, and what the placeholders stand for.
_Test = Callable[[Json, Json], bool]
_Operand = Callable[[Json, Json], Json | None]

_TOKEN = re.compile(r"[#:]?\w+|<>|<=|>=|\S")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def condition_in(request: Mapping[str, Any], field: str) -> Callable[[Json], bool]:
    """Raises `ValueError` for what DynamoDB refuses, such as a placeholder that is not used."""
    given = {
        **request.get("ExpressionAttributeNames", {}),
        **request.get("ExpressionAttributeValues", {}),
    }
    test, used = _parsed(request[field]) if field in request else (lambda *_: True, frozenset())
    if odd := used ^ given.keys():
        raise ValueError(f"These placeholders are undefined or unused: {sorted(odd)}")
    return lambda item: test(item, given)


@cache
def _parsed(text: str) -> tuple[_Test, frozenset[str]]:
    tokens = _TOKEN.findall(text)
    parser = _Parser(tokens)
    test = parser.any_of()
    parser.expect("")
    return test, frozenset(each for each in tokens if each[0] in "#:")


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = deque([*tokens, "", ""])

    def any_of(self) -> _Test:
        tests = self._listed(self._all_of, "OR")
        return tests[0] if len(tests) == 1 else lambda *on: any(each(*on) for each in tests)

    def expect(self, token: str) -> None:
        if not self._take(token):
            raise ValueError(f"Syntax error at {self._tokens[0]!r}")

    def _all_of(self) -> _Test:
        tests = self._listed(self._term, "AND")
        return tests[0] if len(tests) == 1 else lambda *on: all(each(*on) for each in tests)

    def _term(self) -> _Test:
        if self._take("NOT"):
            test = self._term()
            return lambda *on: not test(*on)
        if self._take("("):
            test = self.any_of()
            self.expect(")")
            return test
        if self._tokens[0] in _FUNCTIONS:
            function = _FUNCTIONS[self._tokens.popleft()]
            operands = self._in_brackets()
        else:
            function, operands = self._comparison()
        return lambda *on: function(*[each(*on) for each in operands])

    def _comparison(self) -> tuple[Callable[..., bool], list[_Operand]]:
        left = self._operand()
        if self._take("IN"):
            return _is_among, [left, *self._in_brackets()]
        if self._take("BETWEEN"):
            low = self._operand()
            self.expect("AND")
            return _is_between, [left, low, self._operand()]
        if (sign := self._tokens.popleft()) not in {"=", "<>", *_ORDERS}:
            raise ValueError(f"Syntax error at {sign!r}")
        return partial(_compare, sign), [left, self._operand()]

    def _operand(self) -> _Operand:
        token = self._tokens.popleft()
        if token.startswith(":"):
            return lambda _, given: given[token]
        if token.startswith("#"):
            return lambda item, given: item.get(given[token])
        if not token.isidentifier() or token.upper() in _reserved_words():
            raise ValueError(f"{token!r} is a reserved word, or no name")
        return lambda item, _: item.get(token)

    def _in_brackets(self) -> list[_Operand]:
        self.expect("(")
        operands = self._listed(self._operand, ",")
        self.expect(")")
        return operands

    def _listed(self, read: Callable[[], Any], separator: str) -> list[Any]:
        found = [read()]
        while self._take(separator):
            found.append(read())
        return found

    def _take(self, token: str) -> bool:
        if is_next := self._tokens[0].upper() == token:
            self._tokens.popleft()
        return is_next


def _compare(sign: str, left: Json | None, right: Json | None) -> bool:
    """A missing attribute, or one of another type, differs from everything and has no order."""
    if left is None or right is None or left.keys() != right.keys():
        return sign == "<>"
    holds = _ORDERS.get(sign) or (operator.eq if sign == "=" else operator.ne)
    ((kind, first),) = left.items()
    second = right[kind]
    return bool(holds(Decimal(first), Decimal(second)) if kind == "N" else holds(first, second))


def _is_among(value: Json | None, *choices: Json | None) -> bool:
    return any(_compare("=", value, each) for each in choices)


def _is_between(value: Json | None, low: Json | None, high: Json | None) -> bool:
    return _compare(">=", value, low) and _compare("<=", value, high)


_FUNCTIONS: dict[str, Callable[..., bool]] = {
    "attribute_exists": lambda value: value is not None,
    "attribute_not_exists": lambda value: value is None,
    "begins_with": lambda value, start: "S" in (value or {}) and value["S"].startswith(start["S"]),
}


@cache
def _reserved_words() -> frozenset[str]:
    """They come from moto's list, which is read as a file because importing moto is slow."""
    path = distribution("moto").locate_file("moto/dynamodb/parsing/reserved_keywords.txt")
    return frozenset(Path(str(path)).read_text(encoding="utf-8").split())
