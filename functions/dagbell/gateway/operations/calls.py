"""One request to the gateway, with what every operation needs to authorise and record it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dagbell.contract.repairs import ALL_WORKFLOWS, DLQ, BadRequestError, RefusedError
from dagbell.contract.shared_settings import GatewaySettings
from dagbell.gateway.common.items import Target
from dagbell.gateway.common.people import Access, Person
from dagbell.gateway.common.store import Store
from dagbell.gateway.common.trail import Trail
from dagbell.gateway.operations.requests import Request
from dagbell.gateway.planning.approvals import PlanBook
from dagbell.gateway.planning.plans import Plan
from dagbell.gateway.planning.progress import Progress
from dagbell.gateway.sweeping.sweeps import Sweeper

if TYPE_CHECKING:
    from dagbell.outbox.database import Database

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: GatewaySettings
    store: Store
    trail: Trail
    target_of: Callable[[str, str], Target]  # Takes a kind of target and a workflow.
    database: Callable[[], "Database"]
    notify: Callable[[str, str], bool]
    clock: Callable[[], float]


class Call:
    """`known` gathers what is known about the request, for each of its audit records."""

    def __init__(self, services: Services, person: Person, request: Request, known: Json) -> None:
        self.services = services
        self.person = person
        self.request = request
        self.known = known
        self.access = Access(person, services.settings)
        self.book = PlanBook(services.store, services.settings, services.clock)

    def operated(self, workflow: str) -> str:
        if workflow not in {*self.services.settings.workflows, ALL_WORKFLOWS}:
            raise BadRequestError("The gateway has no such workflow. Check it, or deploy again.")
        self.known["workflow"] = workflow
        if not self.access.may_operate(workflow):
            which = "every workflow, so name one" if workflow == ALL_WORKFLOWS else workflow
            raise RefusedError(f"Your role is not an operator of {which}. See [operators].")
        return workflow

    def read_plan(self, plan_id: str) -> tuple[Plan, Callable[[Plan], None]]:
        self.access.require_some()
        plan, save = self.book.read(plan_id)
        self.known |= {
            "target": plan.target,
            "workflow": plan.workflow,
            "change": plan.action,
            "plan": plan.id,
            "count": plan.count,
        }
        return plan, save

    def progress(self, plan: Plan) -> Progress:
        return Progress(self.services.store, plan, self.services.clock)

    def sweeper(self, workflow: str) -> Sweeper:
        kind = self.known["target"] = self.request.target
        if (kind, workflow) == (DLQ, ALL_WORKFLOWS):
            raise BadRequestError("Dead letters are repaired one workflow at a time.")
        target = self.services.target_of(kind, workflow)
        return Sweeper(self.services.store, f"{kind}#{workflow}", target, self.services.clock)

    def record(self, outcome: str, **fields: object) -> None:
        known = self.known | {"outcome": outcome, **fields}
        self.services.trail.record(
            {key: value for key, value in known.items() if value not in (None, "")}
        )
