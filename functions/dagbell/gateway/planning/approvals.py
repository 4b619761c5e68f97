"""Keeps plans, decides which need a second person, and tells that person."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dagbell.contract.repairs import ALL_WORKFLOWS, DLQ, NOUNS, PlanEndedError
from dagbell.contract.shared_settings import GatewaySettings
from dagbell.core.stored import StoredFields
from dagbell.gateway.common.store import Document, Store
from dagbell.gateway.planning import plans
from dagbell.gateway.planning.plans import Plan
from dagbell.gateway.planning.progress import Progress
from dagbell.gateway.planning.risks import risks

_DAY = 86_400
_STORED = StoredFields(
    Plan,
    "id target workflow action sets selection requester count total reasons samples pages "
    "fingerprint expires_at state changed why approver approved_fingerprint",
)


class PlanBook:
    def __init__(self, store: Store, settings: GatewaySettings, clock: Callable[[], float]) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock

    def add(self, plan: Plan) -> None:
        self._store.write(Document(f"plan#{plan.id}"), _STORED.of(plan))

    def read(self, plan_id: str) -> tuple[Plan, Callable[[Plan], None]]:
        """The plan, and a function that saves it unless somebody else has changed it since."""
        document = self._store.read(f"plan#{plan_id}")
        if document.value is None:
            raise PlanEndedError("There is no such plan. See `dagbell approvals list`.")
        plan = _STORED.read(document.value)
        if plan.state in {"running", "denied"}:
            plan = replace(plan, changed=Progress(self._store, plan, self._clock).changed)
        return plan, lambda changed: self._store.write(document, _STORED.of(changed))

    def requests(self) -> list[Plan]:
        """The plans that asked for approval, and are not yet done, denied or expired."""
        found = (self.read(plan_id)[0] for plan_id in dict(self._recent("requests", 2 * _DAY)[1]))
        return [
            plan
            for plan in found
            if plan.state in {"pending", "approved", "running"} and self._clock() < plan.expires_at
        ]

    def note_request(self, plan: Plan) -> None:
        document, recent = self._recent("requests", 2 * _DAY)
        self._store.write(document, [*recent, [plan.id, self._clock()]])

    def allowance(self, target: str, workflow: str, *, is_destructive: bool) -> int | None:
        """How many items can be changed now without approval, or None if any number can.

        The count covers a day and all operators, so splitting a change does not avoid approval.
        """
        if not self._settings.enforced:
            return None
        return 0 if is_destructive else self._left(self._unapproved(target, workflow)[1])

    def take_allowance(self, plan: Plan) -> bool:
        """Whether the plan may run without approval. If so, it counts towards `approval_above`."""
        if not self._settings.enforced:
            return True
        document, recent = self._unapproved(plan.target, plan.workflow)
        if plans.is_destructive(plan.action, plan.sets) or plan.count > self._left(recent):
            return False
        self._store.write(document, [*recent, [plan.count, self._clock()]])
        return True

    def _unapproved(self, target: str, workflow: str) -> tuple[Document, list[list[Any]]]:
        return self._recent(f"unapproved#{workflow if target == DLQ else ALL_WORKFLOWS}", _DAY)

    def _left(self, unapproved: list[list[Any]]) -> int:
        return max(self._settings.approval_above - sum(count for count, _ in unapproved), 0)

    def _recent(self, key: str, seconds: int) -> tuple[Document, list[list[Any]]]:
        document = self._store.read(key)
        return document, [
            each for each in document.value or [] if each[1] > self._clock() - seconds
        ]


def view(plan: Plan) -> dict[str, Any]:
    """What callers are shown of a plan."""
    fields = _STORED.of(plan) | {"risks": risks(plan)}
    return {
        key: value for key, value in fields.items() if key not in {"pages", "approved_fingerprint"}
    }


def notice(plan: Plan, name: str) -> tuple[str, str]:
    """The subject and the text that ask for approval."""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in plan.reasons.items())
    lines = [
        f"{plan.requester} asks to {plan.action} {NOUNS[plan.target]}s of {plan.workflow}.",
        f"By reason: {reasons}",
        f"Why: {plan.why}",
        *risks(plan),
        f"To see the masked messages and decide: dagbell approvals approve {plan.id} --name {name}",
    ]
    return f"Approval wanted: {plan.action} in {name}-{plan.workflow}", "\n".join(lines)
