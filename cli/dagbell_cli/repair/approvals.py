"""`dagbell approvals`: list, approve and deny the plans that need a second person."""

from typing import Annotated

import typer

from dagbell.core.errors import DagbellError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, DryRun, Name, Yes
from dagbell_cli.common.output import confirm, say, show_json, show_table
from dagbell_cli.repair import views
from dagbell_cli.repair.client import Gateway, Json

PlanId = Annotated[str, typer.Argument(metavar="PLAN", help="From `dagbell approvals list`.")]
Why = Annotated[str, typer.Option(help="Your reason, recorded in the audit trail.")]


def list_(*, config: ConfigPath = None, name: Name = None, as_json: AsJson = False) -> None:
    """List the plans that wait for approval, or wait to be carried out."""
    answer = Gateway(Deployment.chosen(config, name)).call("approvals")
    if as_json:
        show_json(answer)
    elif answer["plans"]:
        headings = ["Plan", "State", "Change", "Asked by", "Why", "Expires"]
        show_table(headings, map(_row, answer["plans"]))
    else:
        say("Nothing is waiting.")


def _row(plan: Json) -> list[str]:
    change = f"{plan['action']} {plan['count']:,} in {plan['workflow']} ({plan['target']})"
    person = plan["requester"].partition("/")[2]
    return [
        plan["id"],
        plan["state"],
        change,
        person,
        plan["why"],
        views.instant(plan["expires_at"]),
    ]


def approve(
    plan_id: PlanId,
    *,
    why: Why = "",
    yes: Yes = False,
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Show somebody else's plan, masked, and approve exactly that."""
    gateway = Gateway(Deployment.chosen(config, name))
    plan = _shown(gateway, plan_id, as_json=as_json)
    if not dry_run:
        confirm("Approve it?", yes=yes)
        plan = gateway.call("approve", plan=plan_id, fingerprint=plan["fingerprint"], why=why)
    _conclude(plan, as_json=as_json)


def deny(
    plan_id: PlanId,
    *,
    why: Why = "",
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Refuse a plan, or withdraw your own."""
    gateway = Gateway(Deployment.chosen(config, name))
    plan = _shown(gateway, plan_id, as_json=as_json)
    _conclude(plan if dry_run else gateway.call("deny", plan=plan_id, why=why), as_json=as_json)


def _shown(gateway: Gateway, plan_id: str, *, as_json: bool) -> Json:
    for plan in gateway.call("approvals")["plans"]:
        if plan["id"] == plan_id:
            if not as_json:
                views.show_plan(plan)
            return dict(plan)
    raise DagbellError(f"Plan {plan_id} is not waiting. It may have expired, or been decided.")


def _conclude(plan: Json, *, as_json: bool) -> None:
    if as_json:
        show_json(plan)
    elif plan["state"] == "approved":
        say(f"It is approved, for one use before {views.instant(plan['expires_at'])}.", "green")
    else:
        say(f"It is {plan['state']}.")
