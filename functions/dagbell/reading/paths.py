"""JMESPath, with `envelope()` and the functions of Powertools that decode a field."""

import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile
from typing import Any, cast

import jmespath
from jmespath.functions import Functions, signature
from jmespath.parser import Parser
from jmespath.visitor import TreeInterpreter

from dagbell.core.reasons import Reject, RejectError
from dagbell.reading.parsing import bytes_from_base64, parse

Node = dict[str, Any]

# Bounds on what gzip may grow to, which keep the work in proportion to the message.
_MAX_INFLATED_BYTES = 1_048_576
_MAX_INFLATION = 50
_GZIP = zlib.MAX_WBITS | 16
# After one of these, only the first part reads the value that the whole expression was given.
_CHAINS = {"subexpression", "index_expression", "pipe", "flatten"}
_CHAINS |= {"projection", "value_projection", "filter_projection"}


class PathFunctions(Functions):
    """The decoders pass on what is not text, such as a null or a field that is decoded already."""

    def __init__(self, envelope: Mapping[str, object]) -> None:
        self._envelope = envelope

    @signature()
    def _func_envelope(self) -> object:
        return self._envelope

    @signature({"types": []})
    def _func_powertools_json(self, value: object) -> object:
        return parse(value) if isinstance(value, str) else value

    @signature({"types": []})
    def _func_powertools_base64(self, value: object) -> object:
        return bytes_from_base64(value).decode() if isinstance(value, str) else value

    @signature({"types": []})
    def _func_powertools_base64_gzip(self, value: object) -> object:
        if not isinstance(value, str):
            return value
        limit = min(_MAX_INFLATED_BYTES, _MAX_INFLATION * len(value))
        stream = zlib.decompressobj(_GZIP)
        inflated = stream.decompress(bytes_from_base64(value), limit)
        if not stream.eof:
            raise RejectError(Reject.PATH_FAILED, "the gzip data is cut short, or grows too large")
        return inflated.decode()


class _Interpreter(TreeInterpreter):
    """jmespath 0.10, which MWAA pins, takes 0.0 and 1.0 for false and true. This never does."""

    def visit_not_expression(self, node: Any, value: object) -> bool:  # noqa: ANN401
        return not is_true(self.visit(node["children"][0], value))

    def visit_comparator(self, node: Any, value: object) -> object:  # noqa: ANN401
        if node["value"] not in {"eq", "ne"}:
            return super().visit_comparator(node, value)
        left, right = (self.visit(child, value) for child in node["children"])
        is_equal = left == right and isinstance(left, bool) == isinstance(right, bool)
        return is_equal == (node["value"] == "eq")


def search(expression: str, value: object, envelope: Mapping[str, object]) -> object:
    try:
        options = jmespath.Options(custom_functions=PathFunctions(envelope))
        return _Interpreter(options).visit(cast("Any", tree_of(expression)), value)
    except (UnicodeDecodeError, zlib.error):
        raise RejectError(Reject.PATH_FAILED, "a field is not encoded as the path says") from None
    except (ValueError, TypeError, ArithmeticError, RecursionError):  # JMESPath's are ValueErrors.
        raise RejectError(Reject.PATH_FAILED) from None


def is_true(found: object) -> bool:
    """Whether JMESPath treats the value as true. Unlike Python, it treats 0 as true."""
    return not (found is None or found is False or found in ("", [], {}))


@lru_cache
def tree_of(expression: str) -> Node:
    Parser.purge()  # jmespath 0.10 raises a TypeError when its own cache is full.
    return cast("Node", jmespath.compile(expression).parsed)


def nodes_in(node: object) -> Iterator[Node]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from nodes_in(child)


def is_envelope_call(node: Node) -> bool:
    return (node["type"], node.get("value")) == ("function_expression", "envelope")


@lru_cache
def uses_envelope(expression: str | None) -> bool:
    if expression is None or "envelope" not in expression:
        return False
    return any(map(is_envelope_call, nodes_in(tree_of(expression))))


@lru_cache
def all_fields(expression: str) -> frozenset[str]:
    nodes = nodes_in(tree_of(expression))
    return frozenset(node["value"] for node in nodes if node["type"] == "field")


@lru_cache
def top_fields(expression: str) -> frozenset[str]:
    """The fields of the payload itself that the expression reads: `a` and `c` in `a.b == c`."""
    return frozenset(chain[0] for chain in field_chains(expression))


@lru_cache
def field_chains(expression: str) -> tuple[tuple[str, ...], ...]:
    """The fields that it steps through from the payload: `(a, b)` and `(c,)` in `a.b == c`."""
    return tuple(_field_chains(tree_of(expression)))


def _field_chains(node: Node) -> Iterator[tuple[str, ...]]:
    parts = node["children"] if node["type"] == "subexpression" else [node]
    if fields := list(takewhile(lambda part: part["type"] == "field", parts)):
        yield tuple(field["value"] for field in fields)
    elif node["type"] not in {"expref", "slice"}:
        for child in node["children"][: 1 if node["type"] in _CHAINS else None]:
            yield from _field_chains(child)
