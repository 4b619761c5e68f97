"""`dagbell outbox sql`: a statement on the outbox, which the gateway checks and masks."""

import shutil
import sys
from typing import Annotated

import typer

from dagbell.contract.repairs import OUTBOX, SQL
from dagbell.core.errors import ConfigError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, Name, Yes
from dagbell_cli.common.output import counted, say, show_json, show_table, warn
from dagbell_cli.repair import flows, views
from dagbell_cli.repair.client import Json
from dagbell_cli.repair.flows import PlanId, Scope, Why


def sql(
    statement: Annotated[
        str | None, typer.Argument(help="One SELECT, UPDATE or DELETE on the outbox's table.")
    ] = None,
    *,
    workflow: Annotated[str | None, typer.Option(help="See only this workflow's rows.")] = None,
    why: Why = "",
    plan_id: PlanId = None,
    yes: Yes = False,
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Query the outbox, masked, or change its unfinished rows. A change shows its plan first."""
    if bool(statement) == bool(plan_id) or (plan_id and dry_run):
        raise ConfigError("Give a statement in quotes, or else --plan with no --dry-run.")
    scope = Scope.of(Deployment.chosen(config, name), OUTBOX, workflow)
    if plan_id:
        flows.execute(scope, SQL, plan_id, as_json=as_json)
        return
    manner = flows.Manner(why=why, plan_id=None, yes=yes, dry_run=dry_run, as_json=as_json)
    answer = scope.sweep("Asking", SQL, statement=statement, **manner.intent)
    if "rows" in answer:
        _show(answer, as_json=as_json)
    else:
        flows.pursue(scope, SQL, answer, manner)


def _show(answer: Json, *, as_json: bool) -> None:
    rows = answer["rows"]
    if as_json:
        show_json(answer)
    elif rows:
        cells = [["NULL" if each is None else views.as_text(each) for each in row] for row in rows]
        _show_rows(answer["columns"], cells)
    else:
        say("No rows.")
    if not answer["complete"]:
        warn(f"It stops at {counted(len(rows), 'row')}. Narrow it, or go on with LIMIT and OFFSET.")


def _show_rows(headings: list[str], rows: list[list[str]]) -> None:
    """As a table, or a line for each cell if the terminal is too narrow, as it is for SELECT *."""
    width = sum(max(map(len, column)) + len(" | ") for column in zip(headings, *rows, strict=True))
    if not sys.stdout.isatty() or width <= shutil.get_terminal_size().columns:
        show_table(headings, rows)
        return
    indent = max(map(len, headings))
    for row in rows:
        for heading, cell in zip(headings, row, strict=True):
            say(f"{heading:<{indent}}  {cell}")
        say("")
