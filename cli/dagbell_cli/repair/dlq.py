"""`dagbell dlq`: look at, redrive and delete dead letters."""

import re
from collections.abc import Callable
from typing import Annotated

import typer

from dagbell.contract.repairs import DELETE, DLQ, REDRIVE
from dagbell.core.errors import ConfigError, DagbellError
from dagbell.sqs.dead_letters import DEAD_LETTER_REASONS
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, Name, WorkflowKey, Yes
from dagbell_cli.common.output import show_json, warn
from dagbell_cli.repair import flows, views
from dagbell_cli.repair.client import Json
from dagbell_cli.repair.flows import Limit, NewerThan, OlderThan, PlanId, Reasons, Scope, Why

Messages = Annotated[
    list[str] | None, typer.Option("--message", help="A dead letter's ID. Repeatable.")
]
Records = Annotated[
    list[str] | None, typer.Option("--record", help="A record ID that it holds. Repeatable.")
]
Events = Annotated[
    list[str] | None,
    typer.Option("--event", help="An event ID, or the message's first ID. Repeatable."),
]

_MAX_SHOWN = 20
_OTHER_IDS = "Give an ID from `dagbell trace` as --record or --event."


def list_(
    workflow: WorkflowKey,
    *,
    records: Records = None,
    events: Events = None,
    reasons: Reasons = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    limit: Limit = 20,
    ids: Annotated[
        bool, typer.Option("--ids", help="Print all their record IDs instead, one a line.")
    ] = False,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Count the dead letters by reason, and list some of them, masked."""
    if ids and as_json:
        raise ConfigError("Give either --ids or --json, not both.")
    wanted = flows.selection(None, reasons, older_than, newer_than, DEAD_LETTER_REASONS)
    wanted |= {"records": records, "events": events}
    scope = Scope.of(Deployment.chosen(config, name), DLQ, workflow)
    if ids:
        flows.export_ids(scope, wanted)
    else:
        flows.look(scope, wanted, limit, views.COLUMNS, as_json=as_json)


def show(
    workflow: WorkflowKey,
    message: Annotated[
        str | None, typer.Argument(help="A dead letter's ID, from `dlq list`.")
    ] = None,
    *,
    records: Records = None,
    events: Events = None,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show a dead letter, or those of a record or an event, with their masked bodies."""
    if not (message or records or events) or not re.fullmatch(
        r"([0-9a-fA-F-]{36})?", message or ""
    ):
        raise ConfigError(f"Name a dead letter by its ID from `dagbell dlq list`. {_OTHER_IDS}")
    wanted: Json = {"ids": [message] if message else None, "records": records, "events": events}
    found = Scope.of(Deployment.chosen(config, name), DLQ, workflow).look(wanted, _MAX_SHOWN)
    views.warn_of_unseen(found)
    if not found["count"]:
        views.explain_hidden_ids(wanted)
        which = f"{message}. {_OTHER_IDS}" if message else "with that ID."
        raise DagbellError(f"{workflow} has no dead letter {which}")
    if as_json:
        show_json(found["messages"][0] if message else found)
        return
    for each in found["messages"]:
        views.show_message(each)
    if found["count"] > _MAX_SHOWN:
        warn(f"These are {_MAX_SHOWN} of {found['count']:,}. `dagbell dlq list` can list them all.")


def _change_command(action: str, summary: str) -> Callable[..., None]:
    def change(
        workflow: WorkflowKey,
        *,
        messages: Messages = None,
        records: Records = None,
        events: Events = None,
        reasons: Reasons = None,
        older_than: OlderThan = None,
        newer_than: NewerThan = None,
        why: Why = "",
        plan_id: PlanId = None,
        yes: Yes = False,
        config: ConfigPath = None,
        name: Name = None,
        dry_run: DryRun = False,
        as_json: AsJson = False,
    ) -> None:
        wanted = flows.selection(messages, reasons, older_than, newer_than, DEAD_LETTER_REASONS)
        wanted |= {"records": records, "events": events}
        manner = flows.Manner(why=why, plan_id=plan_id, yes=yes, dry_run=dry_run, as_json=as_json)
        flows.change(
            Scope.of(Deployment.chosen(config, name), DLQ, workflow), action, wanted, manner
        )

    change.__doc__ = summary
    return change


redrive = _change_command(REDRIVE, "Send dead letters back to their queue. Shows the plan first.")
delete = _change_command(DELETE, "Delete dead letters for good. Shows the plan first.")
