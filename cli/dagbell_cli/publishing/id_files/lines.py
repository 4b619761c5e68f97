"""What the readers of each format share."""

import re
from dataclasses import dataclass

_DEFAULT_NAMES = frozenset({"recordid", "recordids"})


class LineError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(frozen=True)
class Layout:
    """Where the user says that the IDs are."""

    column: str | None = None
    no_header: bool = False

    @property
    def wanted(self) -> str:
        return self.column or "record_id"

    @property
    def number(self) -> int | None:
        """The column's number, from 1, if it was given that way."""
        return int(self.column) or None if self.column and self.column.isdecimal() else None

    def is_wanted(self, heading: str) -> bool:
        name = _plain(heading)
        return name == _plain(self.column) if self.column else name in _DEFAULT_NAMES


def _plain(heading: str) -> str:
    """Normalise a heading, so that Order ID, order_id and orderId match.

    A leading underscore is kept, because MongoDB's _id and id are different fields.
    """
    return re.sub(r"\W|(?<=.)_", "", heading.casefold()) or heading
