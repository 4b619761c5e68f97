"""`dagbell outbox list`, `release` and `delete`: repairs of the outbox's unfinished rows."""

from collections.abc import Callable
from operator import itemgetter
from typing import Annotated

import typer

from dagbell.contract.repairs import DELETE, OUTBOX, RELEASE, ROW_REASONS, row_id
from dagbell.core.errors import ConfigError
from dagbell.core.reasons import Unsent
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, Name, OptionalWorkflow, Yes
from dagbell_cli.repair import flows, views
from dagbell_cli.repair.flows import Limit, NewerThan, OlderThan, PlanId, Reasons, Scope, Why

Rows = Annotated[
    list[str] | None, typer.Option("--row", help="An ID from `outbox list`. Repeatable.")
]
EventIds = Annotated[
    list[str] | None, typer.Option("--event-id", help="A row's EventId. Repeatable.")
]


def list_(
    workflow: OptionalWorkflow = None,
    *,
    event_ids: EventIds = None,
    reasons: Reasons = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    limit: Limit = 20,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Count the rows that are waiting, leased or dead, and list some of them, masked."""
    wanted = flows.selection(
        _ids(workflow, None, event_ids), reasons, older_than, newer_than, ROW_REASONS
    )
    columns = views.COLUMNS | {"Workflow": itemgetter("workflow"), "Event": itemgetter("event_id")}
    scope = Scope.of(Deployment.chosen(config, name), OUTBOX, workflow)
    flows.look(scope, wanted, limit, columns, as_json=as_json)


def _change_command(action: str, summary: str) -> Callable[..., None]:
    def change(
        workflow: OptionalWorkflow = None,
        *,
        rows: Rows = None,
        event_ids: EventIds = None,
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
        if action == RELEASE and not (rows or event_ids or reasons or plan_id):
            # Skip waiting rows unless they are asked for, as they may be delayed on purpose.
            reasons = [each for each in ROW_REASONS if each != Unsent.WAITING]
        wanted = flows.selection(
            _ids(workflow, rows, event_ids), reasons, older_than, newer_than, ROW_REASONS
        )
        manner = flows.Manner(why=why, plan_id=plan_id, yes=yes, dry_run=dry_run, as_json=as_json)
        flows.change(
            Scope.of(Deployment.chosen(config, name), OUTBOX, workflow), action, wanted, manner
        )

    change.__doc__ = summary
    return change


release = _change_command(
    RELEASE, "Make dead, failing or leased rows due now. Shows the plan first."
)
delete = _change_command(DELETE, "Delete rows for good. Shows the plan first.")


def _ids(workflow: str | None, rows: list[str] | None, event_ids: list[str] | None) -> list[str]:
    if event_ids and not workflow:
        raise ConfigError("An event ID is unique only within a workflow, so name the workflow.")
    return [*(rows or []), *(row_id(workflow or "", each) for each in event_ids or [])]
