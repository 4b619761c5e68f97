"""What the readers of each format share."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dagbell.core.errors import ConfigError

_DEFAULT_NAMES = frozenset({"recordid", "recordids"})

# Whether the workflow's ID rule admits a text. It tells which readings of a line are possible.
IsId = Callable[[str], bool]


class LineError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(frozen=True)
class Layout:
    """Where the user says that the IDs are."""

    column: str | None = None
    no_header: bool = False
    whole_lines: bool = False

    def __post_init__(self) -> None:
        if self.whole_lines and self.column:
            raise ConfigError("Give either --whole-lines or --column.")

    @property
    def wanted(self) -> str:
        return self.column or "record_id"

    @property
    def number(self) -> int | None:
        """The column's number, from 1, if it was given that way."""
        return int(self.wanted) or None if re.fullmatch(r"\d{1,9}", self.wanted) else None

    def is_wanted(self, heading: str) -> bool:
        name = _plain(heading)
        return name == _plain(self.column) if self.column else name in _DEFAULT_NAMES


def joined_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Join the pieces in which long lines were read."""
    line: list[str] = []
    for piece in pieces:
        line.append(piece)
        if piece.endswith("\n"):
            yield "".join(line)
            line.clear()
    if line:
        yield "".join(line)


def _plain(heading: str) -> str:
    """Normalise a heading, so that Order ID, order_id and orderId match.

    A leading underscore is kept, because MongoDB's _id and id are different fields.
    """
    return re.sub(r"\W|(?<=.)_", "", heading.casefold()) or heading
