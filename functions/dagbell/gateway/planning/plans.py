"""A change as an exact set of items, and the rules by which it may go ahead.

planned ──> approved ──> running ──> done
   └──> pending ──┘ └──> denied
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dagbell.contract.repairs import DELETE, PlanEndedError, RefusedError
from dagbell.core.runs import digest
from dagbell.gateway.common.people import Person

Sets = Mapping[str, str | int]  # What an UPDATE gives its rows: a `status`, a `due_at`, or both.

_HOUR = 3600
PLANNED_SECONDS = _HOUR
_PENDING_SECONDS = 24 * _HOUR
_APPROVED_SECONDS = 4 * _HOUR

WHY_NEEDED = "This needs a second person's approval. Tell them why, with --why."

_STATES = {
    "planned": "has not been submitted",
    "pending": "is waiting for approval",
    "approved": "is already approved",
    "denied": "was denied",
    "running": "is already being carried out",
    "done": "has already been carried out, and changed {changed:,} of {count:,}. Make a new plan",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    id: str
    target: str
    workflow: str
    action: str
    sets: Sets = field(default_factory=dict)
    selection: Mapping[str, Any]
    requester: str
    count: int
    total: int  # It is 0 if the target was not counted.
    reasons: Mapping[str, int]
    samples: list[Mapping[str, Any]]
    pages: int
    fingerprint: str
    expires_at: float
    state: Literal["planned", "pending", "approved", "denied", "running", "done"] = "planned"
    changed: int = 0  # The number of items that all its executions have changed so far.
    why: str = ""
    approver: str | None = None
    approved_fingerprint: str | None = None


def fingerprint(workflow: str, action: str, item_ids: Collection[str]) -> str:
    return digest(workflow, action, sorted(item_ids))


def exact_action(action: str, sets: Sets) -> str:
    """The action with what it sets, so that an approval covers that too."""
    return digest(action, sorted(sets.items())) if sets else action


def is_destructive(action: str, sets: Sets) -> bool:
    """Whether it stops runs from starting. Holding rows back can do so as surely as a delete."""
    return action == DELETE or sets.get("status") == "dead" or bool(sets.get("due_at"))


def require_submitter(plan: Plan, person: Person, now: float) -> None:
    require(plan, {"planned"}, now)
    if person.arn != plan.requester:
        raise RefusedError(f"Only {plan.requester} can submit this plan. Make your own.")


def submit(plan: Plan, why: str, now: float, *, needs_approval: bool) -> Plan:
    submitted = replace(plan, why=why)
    if not needs_approval:
        return _approved(submitted, None, now)
    if not why:
        raise RefusedError(WHY_NEEDED)
    return replace(submitted, state="pending", expires_at=now + _PENDING_SECONDS)


def approve(plan: Plan, person: Person, seen_fingerprint: str, now: float) -> Plan:
    require(plan, {"pending"}, now)
    if person.may_be(Person(plan.requester)):
        raise RefusedError(
            "Nobody approves their own request. "
            "The approver needs a different role and a different session name."
        )
    if seen_fingerprint != plan.fingerprint:
        raise RefusedError("The plan is not the one that you were shown. Look at it again.")
    return _approved(plan, person.arn, now)


def deny(plan: Plan, person: Person, now: float) -> Plan:
    require(plan, {"pending", "approved", "running"}, now)
    return replace(plan, state="denied", approver=person.arn)


def start(plan: Plan, now: float) -> Plan:
    """Mark the plan as running.

    An interrupted plan can safely start again, because the items that it has already changed no
    longer match it.
    """
    require(plan, {"approved", "running"}, now)
    return replace(plan, state="running")


def require(plan: Plan, states: Collection[str], now: float) -> None:
    has_ended = plan.state in {"done", "denied"}
    if now >= plan.expires_at and not has_ended:
        raise PlanEndedError(f"Plan {plan.id} has expired. Make a new plan.")
    if plan.state not in states:
        state = _STATES[plan.state].format(changed=plan.changed, count=plan.count)
        raise (PlanEndedError if has_ended else RefusedError)(f"Plan {plan.id} {state}.")


def _approved(plan: Plan, approver: str | None, now: float) -> Plan:
    return replace(
        plan,
        state="approved",
        approver=approver,
        approved_fingerprint=plan.fingerprint,
        expires_at=now + _APPROVED_SECONDS,
    )
