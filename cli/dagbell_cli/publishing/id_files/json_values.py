"""IDs from JSON and JSON Lines: bare values, lists of them, or objects with the wanted field."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import ijson

from dagbell_cli.publishing.id_files.lines import Layout, LineError

_STARTS = {"start_map", "start_array"}
_ENDS = {"end_map", "end_array"}
# A byte that could not be decoded, or an escaped half of a character. Either would become "?".
_DAMAGE = re.compile(
    r"[\ud800-\udfff]|(?<!\\)\\u(?i:d[89ab]\w\w(?=[^\\]|\\[^u]|\\u(?!d[c-f])\w\w))"
)

Token = tuple[int, str, object]  # Its line, its kind and its value.


def json_values(pieces: Iterable[str], layout: Layout) -> Iterator[tuple[int, object]]:
    is_wanted = lru_cache(1000)(layout.is_wanted)
    tokens = _tokens(pieces)
    depth = 0
    for line, kind, value in tokens:
        depth += (kind == "start_array") - (kind == "end_array")
        if depth > 1:
            raise LineError(line, "Rows that are lists cannot be read. Use objects, or CSV.")
        if kind == "start_map":
            yield from _object_values(line, tokens, is_wanted, layout.wanted)
        elif kind not in _STARTS | _ENDS:
            if layout.column:
                raise LineError(line, f"This is not an object, so it has no {layout.column}.")
            yield line, value


def _object_values(
    line: int, tokens: Iterator[Token], is_wanted: Callable[[str], bool], wanted: str
) -> Iterator[tuple[int, object]]:
    found = 0
    for _, kind, key in tokens:
        if kind == "end_map":
            break
        if is_wanted(str(key)):
            found += 1
            yield from _field_values(tokens)
        else:
            deque(_value_tokens(tokens), maxlen=0)
    if found != 1:
        problem = "has two fields named" if found else "has no"
        raise LineError(line, f"This object {problem} {wanted}. Name the IDs' field with --column.")


def _field_values(tokens: Iterator[Token]) -> Iterator[tuple[int, object]]:
    for line, kind, value in _value_tokens(tokens):
        if kind not in {"start_array", "end_array"}:
            yield line, value  # An object gives None, which the ID rule refuses.


def _value_tokens(tokens: Iterator[Token]) -> Iterator[Token]:
    """The tokens of the next whole value."""
    depth = 0
    for token in tokens:
        yield token
        depth += (token[1] in _STARTS) - (token[1] in _ENDS)
        if depth == 0:
            return


def _tokens(pieces: Iterable[str]) -> Iterator[Token]:
    """The parser is fed a line at a time, so that each token has a line number."""
    parsed = ijson.sendable_list()
    parser = ijson.basic_parse_coro(parsed, multiple_values=True)
    line = 1
    try:
        for piece in pieces:
            # Damage becomes a control character, which JSON allows and the ID rule refuses.
            parser.send(_DAMAGE.sub("\x7f", piece.lstrip("\ufeff")).encode())
            yield from ((line, kind, value) for kind, value in parsed)
            parsed.clear()
            line += piece.endswith("\n")
        parser.close()
    except (ijson.JSONError, UnicodeError):  # Their text quotes the file.
        hint = " If every line is exactly one ID, give --whole-lines." if line == 1 else ""
        raise LineError(line, f"This is not valid JSON.{hint}") from None
    # Python refuses integers of over 4,300 digits, which ijson's C parser reports as SystemError.
    except (SystemError, ValueError, ArithmeticError):
        raise LineError(line, "A number here is far too long. Remove it, or quote it.") from None
    yield from ((line, kind, value) for kind, value in parsed)
