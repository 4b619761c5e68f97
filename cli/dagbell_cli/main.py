"""The command line's table of contents.

A command is imported only when it is used, as most need boto3, which is slow to import.
"""

import ast
import atexit
import gc
import pkgutil
from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from dagbell_cli.common.failures import with_plain_errors

# Each command's function, whose docstring is its help.
_COMMANDS = {
    "init": "setup.init:init",
    "check": "setup.check:check",
    "try": "trying.command:try_",
    "export": "setup.export:export",
    "doctor": "inspection.doctor:doctor",
    "publish": "publishing.publish:publish",
    "status": "inspection.status:status",
    "trace": "inspection.trace:trace",
    "windows": "inspection.windows:windows",
    "audit": "repair.audit:audit",
    "runs": "inspection.runs:runs",
    "replay": "publishing.replay:replay",
    "reconcile": "publishing.reconcile:reconcile",
    "expected": "inspection.expected:expected",
    "catch-up": "publishing.catch_up:catch_up",
    "pause": "repair.pause:pause",
    "resume": "repair.pause:resume",
    "dlq list": "repair.dlq:list_",
    "dlq show": "repair.dlq:show",
    "dlq redrive": "repair.dlq:redrive",
    "dlq delete": "repair.dlq:delete",
    "approvals list": "repair.approvals:list_",
    "approvals approve": "repair.approvals:approve",
    "approvals deny": "repair.approvals:deny",
    "outbox ddl": "outbox:ddl",
    "outbox relay": "outbox:relay",
    "outbox list": "repair.rows:list_",
    "outbox release": "repair.rows:release",
    "outbox delete": "repair.rows:delete",
    "outbox sql": "repair.sql:sql",
    "airflow sensors": "airflow.sensors.command:sensors",
    "airflow scan": "airflow.scan:scan",
    "airflow scrub": "airflow.scrub:scrub",
    "airflow access": "airflow.access:access",
}
_GROUPS = {
    "dlq": "Look at and repair dead letters.",
    "approvals": "Decide on other people's repairs.",
    "outbox": "Set up, run and repair the Spanner outbox.",
    "airflow": "Find an Airflow's costly sensors, and the payloads that it has stored.",
}
_FIRST_WORDS = list(dict.fromkeys(each.split()[0] for each in _COMMANDS))


class _ImportedOnUse(Mapping[str, object]):
    """The commands and groups, by the first word that a person types."""

    def __getitem__(self, word: str) -> object:
        if word not in _FIRST_WORDS:
            raise KeyError(word)
        chosen = typer.Typer(no_args_is_help=True, add_completion=False, help=_GROUPS.get(word))
        for name, place in _COMMANDS.items():
            if (words := name.split())[0] == word:
                function = pkgutil.resolve_name(f"dagbell_cli.{place}")
                chosen.command(words[-1])(with_plain_errors(function))
        command = get_command(chosen)  # Typer makes a group only of several.
        command.name = word
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_FIRST_WORDS)

    def __len__(self) -> int:
        return len(_FIRST_WORDS)


class _Dagbell(TyperGroup):
    def __init__(self, **settings: Any) -> None:  # noqa: ANN401
        super().__init__(**settings)
        self.commands: Any = _ImportedOnUse()

    def format_help(self, ctx: Any, formatter: Any) -> None:  # noqa: ANN401 (Typer's private types)
        """Lists stand-ins, which have only the commands' names and help."""
        listing = copy(self)
        listing.commands = {word: TyperCommand(word, help=_help_of(word)) for word in _FIRST_WORDS}
        TyperGroup.format_help(listing, ctx, formatter)


def _help_of(word: str) -> str | None:
    """A docstring is read from the source, which is far quicker than importing it."""
    if word in _GROUPS:
        return _GROUPS[word]
    module, _, function = _COMMANDS[word].partition(":")
    source = Path(__file__).parent.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    functions = (each for each in ast.parse(source).body if isinstance(each, ast.FunctionDef))
    return next(ast.get_docstring(each) for each in functions if each.name == function)


# At exit Python would search all that was imported for cycles, which takes a fifth of a short
# command's time. Files are closed by then, and the system takes the memory back.
atexit.register(gc.freeze)

# A traceback's local variables could show a message or a secret.
app = typer.Typer(
    cls=_Dagbell, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata  # noqa: PLC0415 (slow to import)

        typer.echo(metadata.version("dagbell"))
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Start Airflow DAG runs from SQS queues, passing only record IDs."""
