"""IDs from a plain list, or from one column of a CSV or TSV file.

Where a file could be read in two ways, this stops and asks, as a wrong guess starts wrong runs.
"""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from dagbell_cli.publishing.id_files.headings import unnamed_header
from dagbell_cli.publishing.id_files.lines import IsId, Layout, LineError, joined_lines
from dagbell_cli.publishing.id_files.rows import DELIMITERS, PADDING, Row, rows_of

_LINES_TO_SAMPLE = 30
_EXCELS_DELIMITER_LINE = re.compile(r'"?sep=."?[,;\t]*\n')
_COMMENT_MARKS = ("#", "//", "--")
_AS_WRITTEN = "put it in double quotes, or give --whole-lines if every line is exactly one ID"


@dataclass(frozen=True)
class _Shape:
    delimiter: str
    index: int
    header: Row | None


def table_values(
    pieces: Iterable[str], layout: Layout, is_id: IsId
) -> Iterator[tuple[int, object]]:
    lines = joined_lines(pieces)
    sample = list(islice(lines, _LINES_TO_SAMPLE))
    if sample and _EXCELS_DELIMITER_LINE.fullmatch(sample[0]):
        sample[0] = "\n"
    shape = _shape_by_name(sample, layout) or _shape_without_name(sample, layout)
    header, index = shape.header, shape.index
    sampled = _sample_rows(sample, shape.delimiter)
    if header:
        _require_only_titles([row for row in sampled if row.line < header.line], header, is_id)
    usual_width = statistics.mode([row.width for row in sampled] or [0])

    first = None
    for row in rows_of(chain(sample, lines), shape.delimiter, after=header.line if header else 0):
        if header and row.cells == header.cells:  # Concatenated exports repeat the header.
            if row.text.isdecimal():
                raise LineError(
                    row.line,
                    "This may be an ID or the heading again. Remove every heading from the file, "
                    "and give --no-header.",
                )
            continue
        if (header.width if header else usual_width) == 1 or not (header or layout.number):
            _require_one_value(row, is_id, has_header=bool(header))
        _require_cells_in_place(row, shape, usual_width)
        _require_no_lost_characters(row, index, is_id)
        first = first or row
        if index == 0:
            _require_no_comment(first, row)
        yield row.line, row.cells[index]


def _require_one_value(row: Row, is_id: IsId, *, has_header: bool) -> None:
    """In a file of one column, a delimiter may be part of the ID or may come between two IDs."""
    is_cut = len(row.cells) > 1 or (row.width > 1 and is_id(row.text))
    # A header of one column settles that the other delimiters are part of the ID.
    may_be_several = (
        not has_header and not row.is_quoted(0) and not set(row.cells[0]).isdisjoint(DELIMITERS)
    )
    if is_cut or may_be_several:
        raise LineError(
            row.line,
            f"This line may be one ID or several values. If it is one ID, {_AS_WRITTEN}. "
            "Otherwise put each ID on a line of its own.",
        )


def _require_cells_in_place(row: Row, shape: _Shape, usual_width: int) -> None:
    header = shape.header
    # An unquoted delimiter shifts the cells after it, even if the last of them is empty.
    is_shifted = len(row.cells) > 1 and row.width > max(header.width if header else 0, usual_width)
    if is_shifted or (header and len(row.cells) > header.width):
        others = "the header" if header else "the first rows"
        raise LineError(row.line, f"This row has more cells than {others}. Use quotes.")
    if shape.delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in row.cells):
        raise LineError(row.line, "An open quote here runs into the next rows. Remove or close it.")
    if len(row.cells) <= shape.index or not row.cells[shape.index]:
        raise LineError(row.line, "This row has no ID. Remove it, or fill it in.")


def _require_no_lost_characters(row: Row, index: int, is_id: IsId) -> None:
    """A spreadsheet's guard, or padding inside quotes, is dropped only if no ID could have it."""
    raw = row.raw_cells[index]
    written = raw if row.is_quoted(index) else raw.strip(PADDING)
    if written != row.cells[index] and is_id(written):
        raise LineError(
            row.line,
            "The spaces or quotes around this ID may be part of it. If so, use a JSON file or a "
            "list with --whole-lines, and if not, remove them.",
        )


def _require_no_comment(first: Row, row: Row) -> None:
    """An ID may start as a comment does, so a file is in doubt if only some of its lines do."""
    if first.cells[0].startswith(_COMMENT_MARKS) == row.cells[0].startswith(_COMMENT_MARKS):
        return
    # Base64 and nanoids, which all have one length, start with // or -- now and then.
    marks = "#" if len(first.cells[0]) == len(row.cells[0]) else _COMMENT_MARKS
    for each in (first, row):
        if each.text.startswith(marks):
            raise LineError(
                each.line,
                f"This may be a comment. If so, remove it. If it is an ID, {_AS_WRITTEN}.",
            )


def _shape_by_name(sample: Sequence[str], layout: Layout) -> _Shape | None:
    """The header is the widest row that has the wanted name. A title above it may have it too."""
    if layout.no_header or layout.number:
        return None
    headers = [
        (delimiter, row)
        for delimiter in DELIMITERS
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
    wide = {each: _split_rows(sample, each) for each in DELIMITERS}
    delimiter, runner_up, *_ = sorted(DELIMITERS, key=lambda each: -len(wide[each]))
    if wide[delimiter] and not layout.number:
        raise LineError(
            wide[delimiter][0].line,
            "There are several columns. Give the IDs' name or number with --column. "
            f"If this line is one ID, {_AS_WRITTEN}.",
        )
    if wide[delimiter] and len(wide[runner_up]) == len(wide[delimiter]):
        raise LineError(
            wide[delimiter][0].line,
            f"Either {delimiter!r} or {runner_up!r} may separate the columns. Add a header, and "
            "give the IDs' name with --column.",
        )
    index = (layout.number or 1) - 1
    rows = [row for row in _sample_rows(sample, delimiter) if len(row.cells) > index]
    return _Shape(delimiter, index, None if layout.no_header else unnamed_header(rows, index))


def _split_rows(sample: Sequence[str], delimiter: str) -> list[Row]:
    """The rows that the delimiter splits. One that stands between quotes does not count."""
    rows = _sample_rows(sample, delimiter)
    return [row for row in rows if row.cells[1:] and delimiter in re.sub('"[^"]*"', "", row.text)]


def _require_only_titles(above: Sequence[Row], header: Row, is_id: IsId) -> None:
    for row in above:
        is_like_data = " " not in "".join(row.cells) or is_id(row.text)
        if len(row.cells) == len(header.cells) and is_like_data:
            raise LineError(
                row.line,
                f"This looks like data, but line {header.line} looks like the header. Remove one.",
            )


def _sample_rows(sample: Sequence[str], delimiter: str) -> list[Row]:
    """Parse leniently, because the sample may end inside quotes or the delimiter may be wrong."""
    return list(rows_of(sample, delimiter, strict=False))
