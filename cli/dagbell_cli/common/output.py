"""Everything that the CLI prints. Markup and terminal escapes in data are never interpreted."""

# ruff: noqa: PLC0415 - rich is slow to import, and only tables and progress bars need it.

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import typer

from dagbell.core.errors import ConfigError
from dagbell.reading.ids import shown_id

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_STEERING_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def harmless(text: str) -> str:
    """Spell out the characters that could steer a terminal or reorder what it shows."""
    if text.isprintable():
        return text
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in _STEERING_CATEGORIES else each
        for each in text
    )


def say(text: str, colour: str | None = None, *, to_stderr: bool = False) -> None:
    typer.secho("\n".join(map(harmless, text.split("\n"))), fg=colour, err=to_stderr)


def warn(text: str) -> None:
    say(f"Warning: {text}", "yellow", to_stderr=True)


def complain(text: str) -> None:
    say(text, "red", to_stderr=True)


def show_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def show_lines(rows: Iterable[Sequence[str]]) -> None:
    """Print each row on a line, with tabs between its cells. There can be millions."""
    stream = typer.get_text_stream("stdout", errors=None)  # It writes UTF-8 in the C locale too.
    stream.writelines("\t".join(map(harmless, row)) + "\n" for row in rows)


def show_json_lists(**lists: Callable[[], Iterable[object]]) -> None:
    """Print an object of lists, without holding any of them in memory."""
    for number, (key, values) in enumerate(lists.items()):
        sys.stdout.write(f"{', ' if number else '{'}{json.dumps(key)}: [")
        sys.stdout.writelines(
            f"{',' if n else ''}\n  {json.dumps(value)}" for n, value in enumerate(values())
        )
        sys.stdout.write("\n]")
    sys.stdout.write("}\n")


def with_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with _progress() as progress:
        yield from (
            items if progress.disable else progress.track(items, total, description=description)
        )


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes how much is done, and of what total."""
    with _progress() as progress:
        task = progress.add_task(description, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=max(done, total))


def _progress() -> "Progress":
    """Draws on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # What is printed meanwhile must still reach a pipe.
    )


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(harmless(str(cell))) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # A pipe's reader wants each row on one line.
    console.print(table)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(ids: Sequence[str], most: int = 3) -> str:
    rest = len(ids) - most
    return ", ".join(map(shown_id, ids[:most])) + (f" and {rest:,} more" if rest > 0 else "")


def with_detail(reason: str | None, detail: str | None) -> str:
    return f"{reason} ({detail})" if detail else str(reason)


def as_toml(value: object) -> str:
    """As a person would type it into dagbell.toml."""
    if isinstance(value, dict):
        pairs = (f"{_toml_key(key)} = {as_toml(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise ConfigError("Nothing was changed. To go ahead without being asked, add --yes.")
    typer.confirm(question, abort=True, err=True)
