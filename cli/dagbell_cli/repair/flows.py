"""The steps of listing and repairing, shared by the dead-letter and outbox commands."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Annotated

import typer

from dagbell.contract.repairs import ALL_WORKFLOWS, NOUNS, OUTBOX, SQL, PlanEndedError
from dagbell.core.errors import ConfigError, DagbellError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.output import (
    confirm,
    counted,
    say,
    show_json,
    show_lines,
    show_table,
    warn,
    with_progress,
)
from dagbell_cli.common.times import seconds_since
from dagbell_cli.repair import views
from dagbell_cli.repair.client import Gateway, Json

Reasons = Annotated[list[str] | None, typer.Option("--reason", help="A reason code. Repeatable.")]
OlderThan = Annotated[str | None, typer.Option(help="At least this old, as in 2d.")]
NewerThan = Annotated[str | None, typer.Option(help="Younger than this, as in 90m.")]
Limit = Annotated[int, typer.Option(min=0, help="How many to list.")]
Why = Annotated[
    str, typer.Option(help="Your reason, shown to the approver and in the audit trail.")
]
PlanId = Annotated[
    str | None, typer.Option("--plan", help="Carry out an approved or interrupted plan.")
]

_PAST_TENSE = {
    "redrive": "Redrove",
    "release": "Released",
    "update": "Updated",
    "delete": "Deleted",
}


@dataclass(frozen=True)
class Scope:
    gateway: Gateway
    target: str
    workflow: str

    @classmethod
    def of(cls, deployment: Deployment, target: str, workflow: str | None) -> "Scope":
        if workflow is not None:
            deployment.require_known(workflow)
        return cls(Gateway(deployment), target, ALL_WORKFLOWS if workflow is None else workflow)

    def sweep(self, description: str, operation: str, **fields: object) -> Json:
        place = {"target": self.target, "workflow": self.workflow}
        answer = self.gateway.sweep(description, operation, place, **fields)
        # An older gateway ignores a filter that it does not know, and so selects too much.
        for key in ("records", "events", "ids_only"):
            if fields.get(key) and "records" not in answer.get("selection", {}):
                raise DagbellError("The gateway is older than this command. Run `cdk deploy`.")
        return answer

    def listed(self, found: Json) -> Iterator[Json]:
        """All that a look has listed, of which its answer holds only the last page."""
        for page in with_progress(range(found.get("pages", 0)), "Fetching"):
            yield from self.gateway.call("page", sweep=found["listing"], page=page)["messages"]
        yield from found["messages"]

    def look(self, wanted: Json, limit: int) -> Json:
        found = self.sweep("Looking", "look", samples=limit, **wanted)
        plain = {key: found[key] for key in found if key not in {"listing", "pages"}}
        return plain | {"messages": list(self.listed(found))}

    def command(self, action: str, plan_id: str) -> str:
        option = " --workflow" if action == SQL else ""
        workflow = "" if self.workflow == ALL_WORKFLOWS else f"{option} {self.workflow}"
        return f"dagbell {self.target} {action}{workflow} --plan {plan_id}"


@dataclass(frozen=True, kw_only=True)
class Manner:
    """The command-line options that control how a change is carried out."""

    why: str
    plan_id: str | None
    yes: bool
    dry_run: bool
    as_json: bool

    @property
    def intent(self) -> Json:
        """With this, the gateway asks for a missing reason before it makes the plan."""
        return {"why": self.why, "will_submit": not self.dry_run}


def selection(
    ids: list[str] | None,
    reasons: list[str] | None,
    older_than: str | None,
    newer_than: str | None,
    known_reasons: Collection[str],
) -> Json:
    if unknown := set(reasons or []) - set(known_reasons):
        raise ConfigError(f"--reason {min(unknown)} is not one of: {', '.join(known_reasons)}.")
    return {
        "ids": ids,
        "reasons": reasons,
        "older_than": None if older_than is None else seconds_since(older_than, "--older-than"),
        "newer_than": None if newer_than is None else seconds_since(newer_than, "--newer-than"),
    }


def look(
    scope: Scope,
    wanted: Json,
    limit: int,
    columns: dict[str, Callable[[Json], str]],
    *,
    as_json: bool,
) -> None:
    found = scope.look(wanted, limit)
    total = counted(found["total"], NOUNS[scope.target])
    if as_json:
        show_json(found)
    elif found["count"]:
        say(
            f"{found['count']:,} of {total}, the oldest {views.age(found['oldest_seconds'])} old.\n"
        )
        views.show_reasons(found)
        if rows := found["messages"]:
            say("")
            show_table(list(columns), ([cell(row) for cell in columns.values()] for row in rows))
        if 0 < len(rows) < found["count"]:
            say(f"\nThese are {len(rows):,} of {found['count']:,}. Raise --limit to list more.")
    else:
        say(f"None of the {total} matches." if found["total"] else f"No {NOUNS[scope.target]}s.")
        views.explain_hidden_ids(wanted)
    views.warn_of_unseen(found)


def export_ids(scope: Scope, wanted: Json) -> None:
    """Print each record ID of the selected items once, on a line of its own."""
    found = scope.sweep("Looking", "look", ids_only=True, **wanted)
    record_ids: dict[str, None] = {}
    without = 0
    for entry in scope.listed(found):
        record_ids |= dict.fromkeys(entry["record_ids"])
        without += not entry["record_ids"]
    show_lines([each] for each in record_ids)
    if without:
        warn(f"No record ID can be shown for {counted(without, NOUNS[scope.target])}.")
    views.warn_of_unseen(found)


def change(scope: Scope, action: str, wanted: Json, manner: Manner) -> None:
    if manner.plan_id and (manner.dry_run or any(wanted.values())):
        raise ConfigError(
            "A plan's items are already chosen, so --plan takes no filter and no --dry-run."
        )
    if manner.plan_id:
        execute(scope, action, manner.plan_id, as_json=manner.as_json)
        return
    plan = scope.sweep("Planning", "plan", action=action, **wanted, **manner.intent)
    pursue(scope, action, plan, manner)
    if not plan["count"]:
        views.explain_hidden_ids(wanted)


def pursue(scope: Scope, action: str, plan: Json, manner: Manner) -> None:
    """Show and submit a new plan, and carry it out unless it must wait for approval."""
    views.warn_of_unseen(plan)
    if not manner.as_json:
        views.show_plan(plan) if plan["count"] else say(f"No {NOUNS[scope.target]} matches.")
    if scope.target == OUTBOX and not plan["count"]:
        say("A change reaches only rows that are not done.", to_stderr=True)
    if plan["count"] and not manner.dry_run:
        confirm(f"Go ahead and {plan['action']} {plan['count']:,}?", yes=manner.yes)
        plan = scope.gateway.call("submit", plan=plan["id"], why=manner.why)
    if plan["state"] == "approved":
        execute(scope, action, plan["id"], as_json=manner.as_json)
    elif manner.as_json:
        show_json(plan)
    elif plan["state"] == "pending":
        say(
            f"\nThis waits for a second person, until {views.instant(plan['expires_at'])}.\n"
            f"  They run:      dagbell approvals approve {plan['id']}\n"
            f"  Then you run:  {scope.command(action, plan['id'])}"
        )
        if not plan["notified"]:
            warn("No notification could be sent, so tell them yourself.")


def execute(scope: Scope, action: str, plan_id: str, *, as_json: bool) -> None:
    again = f"While the plan is open, `{scope.command(action, plan_id)}` carries on."
    try:
        result = scope.sweep("Working", "execute", action=action, plan=plan_id)
    except KeyboardInterrupt:
        raise DagbellError(f"Interrupted. Nothing is lost. {again}") from None
    except (ConfigError, PlanEndedError):
        raise
    except DagbellError as error:
        raise DagbellError(f"{error} {again}") from None
    if as_json:
        show_json(result)
    else:
        done = _PAST_TENSE[result.get("action", action)]
        say(f"{done} {result['count']:,} of {result['planned']:,}.", "green")
        if gone := result.get("gone"):
            say(f"{gone:,} had already gone or changed since the plan was made.")
    if not result["complete"]:
        failures = ", ".join(f"{count:,} {code}" for code, count in result["failures"].items())
        why = f"failed ({failures})" if failures else "are gone, changed or out of reach"
        if unconfirmed := result.get("unconfirmed"):
            why += f". A fault interrupted {unconfirmed:,} of them, which may be done already"
        raise DagbellError(f"The rest {why}. {again}")
