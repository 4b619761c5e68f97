"""IDs from a plain list, or from one column of a CSV or TSV file.

Where a file could be read in two ways, this stops and asks, as a wrong guess starts wrong runs.
"""

import csv
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from dagbell_cli.publishing.id_files.lines import Layout, LineError

_DELIMITERS = ",;\t|"
_LINES_TO_SAMPLE = 30
_PADDING = " \t\u00a0\u200b\ufeff\x1a"
# People write ="007" or '007 to keep a spreadsheet from dropping leading zeros.
_GUARDED_TEXT = re.compile(r"""="(.*)"|'(\d+)""")
_ID_HEADING = re.compile(r"(?i:([^\W\d_]+[ _-])*(ids?|keys?|uuids?))|[A-Za-z]*[a-z]I[Dd]s?|_id")


@dataclass(frozen=True, slots=True)
class _Row:
    line: int
    cells: list[str]  # Without their padding, or the empty ones at the end.
    width: int  # The number of cells, including the empty ones at the end.


@dataclass(frozen=True)
class _Shape:
    delimiter: str
    index: int
    header: _Row | None


def table_values(pieces: Iterable[str], layout: Layout) -> Iterator[tuple[int, object]]:
    lines = _whole_lines(pieces)
    sample = list(islice(lines, _LINES_TO_SAMPLE))
    shape = _shape_by_name(sample, layout) or _shape_without_name(sample, layout)
    header, sampled = shape.header, _sample_rows(sample, shape.delimiter)
    if header:
        _require_only_titles([row for row in sampled if row.line < header.line], header)
    usual_width = statistics.mode([row.width for row in sampled] or [0])

    for row in _rows(chain(sample, lines), shape.delimiter, after=header.line if header else 0):
        if header and row.cells == header.cells:  # Concatenated exports repeat the header.
            continue
        # An unquoted delimiter shifts the cells after it, even if the last of them is empty.
        is_shifted = shape.index > 0 and row.width > max(header.width if header else 0, usual_width)
        if is_shifted or (header and len(row.cells) > header.width):
            raise LineError(row.line, "This row has more cells than the header. Use quotes.")
        if shape.delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in row.cells):
            raise LineError(
                row.line, "An open quote here runs into the next rows. Remove or close it."
            )
        if len(row.cells) <= shape.index or not row.cells[shape.index]:
            raise LineError(row.line, "This row has no ID. Remove it, or fill it in.")
        yield row.line, row.cells[shape.index]


def _shape_by_name(sample: Sequence[str], layout: Layout) -> _Shape | None:
    """The header is the widest row that has the wanted name. A title above it may have it too."""
    if layout.no_header or layout.number:
        return None
    headers = [
        (delimiter, row)
        for delimiter in _DELIMITERS
        for row in _sample_rows(sample, delimiter)
        if any(map(layout.is_wanted, row.cells))
    ]
    if not headers:
        return None
    delimiter, header = max(headers, key=lambda found: len(found[1].cells))
    exact = [index for index, cell in enumerate(header.cells) if cell == layout.wanted]
    index, *others = exact or [i for i, cell in enumerate(header.cells) if layout.is_wanted(cell)]
    if others:
        raise LineError(header.line, f"Two columns are named {layout.wanted}. Rename one.")
    return _Shape(delimiter, index, header)


def _shape_without_name(sample: Sequence[str], layout: Layout) -> _Shape:
    if layout.column and not layout.number:
        raise LineError(
            1, f"None of the first {_LINES_TO_SAMPLE} lines has a column {layout.column}."
        )
    wide = {
        each: [row for row in _sample_rows(sample, each) if row.cells[1:]] for each in _DELIMITERS
    }
    delimiter = max(_DELIMITERS, key=lambda each: len(wide[each]))
    if wide[delimiter] and not layout.number:
        raise LineError(
            wide[delimiter][0].line,
            "There are several columns. Give the IDs' name or number with --column.",
        )
    index = (layout.number or 1) - 1
    rows = [row for row in _sample_rows(sample, delimiter) if len(row.cells) > index]
    return _Shape(delimiter, index, None if layout.no_header else _unnamed_header(rows, index))


def _unnamed_header(rows: Sequence[_Row], index: int) -> _Row | None:
    if header := next((row for row in rows[:5] if _ID_HEADING.fullmatch(row.cells[index])), None):
        return header
    has_digit = [any(map(str.isdigit, row.cells[index])) for row in rows]
    if len(rows) > 1 and not has_digit[0] and all(has_digit[1:]):
        raise LineError(
            rows[0].line,
            "This may be a heading. If so, name it with --column, and if not, give --no-header.",
        )
    return None


def _require_only_titles(above: Sequence[_Row], header: _Row) -> None:
    for row in above:
        if (
            len(row.cells) == len(header.cells)
            and " " not in "".join(row.cells)
            and row.cells != ["sep="]
        ):
            raise LineError(
                row.line,
                f"This looks like data, but line {header.line} looks like the header. Remove one.",
            )


def _sample_rows(sample: Sequence[str], delimiter: str) -> list[_Row]:
    """Parse leniently, because the sample may end inside quotes or the delimiter may be wrong."""
    return list(_rows(sample, delimiter, strict=False))


def _rows(
    lines: Iterable[str], delimiter: str, *, after: int = 0, strict: bool = True
) -> Iterator[_Row]:
    """The rows that are not blank."""
    reader = csv.reader(
        islice(lines, after, None), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = after + 1
    try:
        for raw in reader:
            cells = [_cell(each) for each in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(line, cells, len(raw))
            line = after + reader.line_num + 1
    except csv.Error:
        raise LineError(line, "This row's quotes do not match, or it is far too long.") from None


def _cell(raw: str) -> str:
    text = raw.strip(_PADDING)
    guarded = _GUARDED_TEXT.fullmatch(text)
    return (guarded[1] or guarded[2] or "") if guarded else text


def _whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    line = ""
    for piece in pieces:
        line += piece
        if piece.endswith("\n"):
            yield line
            line = ""
    if line:
        yield line
