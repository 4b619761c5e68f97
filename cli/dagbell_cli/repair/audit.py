"""`dagbell audit`: who looked at, asked for, decided and changed what."""

import csv
import sys
import time
from collections.abc import Iterable
from typing import Annotated

import typer

from dagbell.contract.repairs import ALL_WORKFLOWS
from dagbell.core.errors import ConfigError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, Name
from dagbell_cli.common.output import harmless, show_json, show_table
from dagbell_cli.common.times import seconds_since
from dagbell_cli.repair.client import Gateway, Json

_COLUMNS = (
    "at",
    "who",
    "workflow",
    "target",
    "action",
    "change",
    "plan",
    "outcome",
    "count",
    "why",
    "detail",
    "statement",
)
# Every step of a change writes these two. The table hides them as noise, but exports keep them.
_FINE_GRAIN = {"intent", "changed"}


def audit(
    *,
    workflow: Annotated[str | None, typer.Option(help="Only this workflow.")] = None,
    who: Annotated[str | None, typer.Option(help="Only callers whose ARN has this text.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as look, approve or delete.")] = None,
    outcome: Annotated[str | None, typer.Option(help="Such as done, refused or intent.")] = None,
    plan: Annotated[str | None, typer.Option(help="Only this plan.")] = None,
    since: Annotated[str, typer.Option(help="How far back to look, as in 12h or 365d.")] = "30d",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show or export the audit trail, oldest first."""
    if as_csv and as_json:
        raise ConfigError("Give either --csv or --json, not both.")
    start = max(int(time.time()) - seconds_since(since, "--since"), 0)
    exact = {"outcome": outcome, "plan": plan}
    records = (
        each
        for each in Gateway(Deployment.chosen(config, name)).records(start)
        if all(wanted in {None, each.get(key)} for key, wanted in exact.items())
        # A change of the outbox that named no workflow may have touched this one's rows.
        and (workflow is None or each.get("workflow") in {workflow, ALL_WORKFLOWS})
        and action in {None, each["action"], each.get("change", each["action"])}
        and (who or "").casefold() in (each.get("who") or "").casefold()
    )
    if as_json:
        show_json({"records": list(records)})
    elif as_csv:
        _write_csv(records)
    else:
        rows = (_row(each) for each in records if outcome or each["outcome"] not in _FINE_GRAIN)
        show_table(["When (UTC)", "Who", "Workflow", "What", "Outcome", "Count", "Note"], rows)


def _row(record: Json) -> list[object]:
    what = " ".join(filter(None, map(record.get, ("action", "change", "plan"))))
    person = (record.get("who") or "unknown").rpartition(":")[2].removeprefix("assumed-role/")
    note = record.get("detail") or record.get("why", "")
    note = ": ".join(filter(None, [record.get("statement"), note]))
    when = record["at"][:19].replace("T", " ")
    return [
        when,
        person,
        record.get("workflow", ""),
        what,
        record["outcome"],
        record.get("count", ""),
        note,
    ]


def _write_csv(records: Iterable[Json]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for record in records:
        cells = ("" if record.get(key) is None else harmless(str(record[key])) for key in _COLUMNS)
        # A spreadsheet would run such a cell as a formula.
        writer.writerow(
            f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell for cell in cells
        )
