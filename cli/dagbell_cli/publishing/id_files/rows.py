"""Splits lines into rows of cells, and keeps what was written beside what it was read as."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from dagbell_cli.publishing.id_files.lines import LineError

DELIMITERS = ",;\t|"
PADDING = " \t\u00a0\u200b\ufeff\x1a"

# People write ="007" or '007 to keep a spreadsheet from dropping leading zeros.
_GUARDED_TEXT = re.compile(r"""="(.*)"|'(\d+)""")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    text: str  # As it stands in the file, without the padding around it.
    raw_cells: list[str]
    cells: list[str]  # Without their padding and guards, or the empty ones at the end.

    @property
    def width(self) -> int:
        """The number of cells, including the empty ones at the end."""
        return len(self.raw_cells)

    def is_quoted(self, index: int) -> bool:
        return '"{}"'.format(self.raw_cells[index].replace('"', '""')) in self.text


def rows_of(
    lines: Iterable[str], delimiter: str, *, after: int = 0, strict: bool = True
) -> Iterator[Row]:
    """The rows that are not blank."""
    written: list[str] = []

    def remembered() -> Iterator[str]:
        for each in islice(lines, after, None):
            written.append(each)
            yield each

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = after + 1
    try:
        for raw_cells in reader:
            cells = [_cell(each) for each in raw_cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, "".join(written).strip(PADDING + "\n"), raw_cells, cells)
            line += len(written)
            written.clear()
    except csv.Error:
        raise LineError(line, "This row's quotes do not match, or it is far too long.") from None


def _cell(raw: str) -> str:
    text = raw.strip(PADDING)
    guarded = _GUARDED_TEXT.fullmatch(text)
    return (guarded[1] or guarded[2] or "") if guarded else text
