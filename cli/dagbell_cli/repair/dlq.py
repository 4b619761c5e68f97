"""`dagbell dlq`: look at, redrive and delete dead letters."""

from collections.abc import Callable
from typing import Annotated

import typer

from dagbell.contract.repairs import DELETE, DLQ, REDRIVE
from dagbell.core.errors import DagbellError
from dagbell.sqs.dead_letters import DEAD_LETTER_REASONS
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, Name, WorkflowKey, Yes
from dagbell_cli.common.output import show_json
from dagbell_cli.repair import flows, views
from dagbell_cli.repair.flows import Limit, NewerThan, OlderThan, PlanId, Reasons, Scope, Why

Messages = Annotated[
    list[str] | None, typer.Option("--message", help="A dead letter's ID. Repeatable.")
]


def list_(
    workflow: WorkflowKey,
    *,
    reasons: Reasons = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    limit: Limit = 20,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Count the dead letters by reason, and list some of them, masked."""
    wanted = flows.selection(None, reasons, older_than, newer_than, DEAD_LETTER_REASONS)
    scope = Scope.of(Deployment.chosen(config, name), DLQ, workflow)
    flows.look(scope, wanted, limit, views.COLUMNS, as_json=as_json)


def show(
    workflow: WorkflowKey,
    message: Annotated[str, typer.Argument(help="A dead letter's ID, from `dlq list`.")],
    *,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show one dead letter: its reason, and its masked body and attributes."""
    scope = Scope.of(Deployment.chosen(config, name), DLQ, workflow)
    found = scope.sweep("Looking", "look", ids=[message], samples=1)
    if not found["messages"]:
        views.warn_of_unseen(found)
        raise DagbellError(f"{workflow} has no dead letter {message}. See `dagbell dlq list`.")
    (show_json if as_json else views.show_message)(found["messages"][0])


def _change_command(action: str, summary: str) -> Callable[..., None]:
    def change(
        workflow: WorkflowKey,
        *,
        messages: Messages = None,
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
        manner = flows.Manner(why=why, plan_id=plan_id, yes=yes, dry_run=dry_run, as_json=as_json)
        flows.change(
            Scope.of(Deployment.chosen(config, name), DLQ, workflow), action, wanted, manner
        )

    change.__doc__ = summary
    return change


redrive = _change_command(REDRIVE, "Send dead letters back to their queue. Shows the plan first.")
delete = _change_command(DELETE, "Delete dead letters for good. Shows the plan first.")
