"""The gateway's operations, on any kind of target.

Guarantee: nothing is shown or changed unless the audit trail already has a record of it.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from dagbell.contract.refusals import BadRequestError, RefusedError
from dagbell.contract.repairs import ACTIONS, ALL_WORKFLOWS, DELETE, DLQ, RELEASE
from dagbell.contract.settings import GatewaySettings
from dagbell.core.errors import AWS_ERRORS, DagbellError, error_code
from dagbell.gateway import jobs, plans
from dagbell.gateway.approvals import PlanBook, notice, view
from dagbell.gateway.chosen import approved_ids, chosen_ids
from dagbell.gateway.people import Access, Person
from dagbell.gateway.plans import Plan
from dagbell.gateway.progress import Progress
from dagbell.gateway.requests import Request
from dagbell.gateway.store import Store
from dagbell.gateway.sweeps import Sweep, Sweeper
from dagbell.gateway.targets import Selection, Target
from dagbell.gateway.trail import Trail, TrailError

Json = dict[str, Any]

_PLAN_SAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: GatewaySettings
    store: Store
    trail: Trail
    target_of: Callable[[str, str], Target]  # Takes a kind of target and a workflow.
    notify: Callable[[str, str], bool]
    clock: Callable[[], float]
    new_id: Callable[[], str]


def answer(services: Services, caller: str, fields: object) -> Json:
    """Handle one request.

    A refusal is written to the audit trail, then raised as `RefusedError`.
    """
    record: Json = {"who": None, "action": "unknown"}
    try:
        person = Person(caller)
        record["who"] = person.arn
        return Call(services, person, Request.parse(fields), record).run()
    except TrailError:
        raise
    except RefusedError as error:
        services.trail.record(record | {"outcome": "refused", "detail": str(error)})
        raise
    except DagbellError as error:  # Spanner failed, or its settings are missing.
        services.trail.record(record | {"outcome": "failed", "detail": str(error)})
        raise RefusedError(str(error)) from None
    except AWS_ERRORS as error:
        services.trail.record(record | {"outcome": "failed", "detail": error_code(error)})
        raise RefusedError(
            f"The gateway's call to AWS failed ({error_code(error)}). "
            "Nothing is lost: run the command again."
        ) from None


class Call:
    """One request. `record` gathers what is known about it, for each of its audit records."""

    def __init__(self, services: Services, person: Person, request: Request, record: Json) -> None:
        self._services = services
        self._person = person
        self._request = request
        self._known = record
        self._access = Access(person, services.settings)
        self._book = PlanBook(services.store, services.settings, services.clock)

    def run(self) -> Json:
        operation = {
            "look": self._look,
            "plan": self._plan,
            "submit": self._submit,
            "approvals": self._approvals,
            "approve": self._approve,
            "deny": self._deny,
            "execute": self._execute,
            "continue": self._continue,
            "audit": self._audit,
        }.get(self._request.operation)
        if operation is None:
            raise BadRequestError("The gateway has no such operation. Deploy it again.")
        self._known["action"] = self._request.operation
        return operation()

    def _look(self) -> Json:
        return self._begin({"kind": "look", "samples": self._request.samples})

    def _plan(self) -> Json:
        action = self._request.action
        if action not in ACTIONS[self._request.target]:
            raise BadRequestError(
                f"The action must be {' or '.join(ACTIONS[self._request.target])}."
            )
        return self._begin({"kind": "plan", "change": action, "samples": _PLAN_SAMPLES})

    def _begin(self, job: Json) -> Json:
        workflow, selection = self._operated(self._request.workflow), self._request.selection
        job["selection"] = asdict(selection)
        self._known |= {
            "target": self._request.target,
            "change": job.get("change"),
            "selection": job["selection"],
        }
        if job.get("change") == DELETE and selection.is_everything:
            raise BadRequestError("A delete needs a filter, such as --reason or --older-than.")
        self._record("intent")
        sweeper, target = self._sweeper(workflow)
        return self._step(
            sweeper, target, sweeper.begin(self._services.new_id(), self._person.arn, job)
        )

    def _submit(self) -> Json:
        plan, save = self._read_plan(self._request.plan)
        self._operated(plan.workflow)
        now, why = self._services.clock(), self._request.why
        plans.require_submitter(plan, self._person, now)
        self._record("intent", why=why)
        plan = plans.submit(plan, why, now, needs_approval=not self._book.take_allowance(plan))
        # List the request before saving it, so that approvers can find every pending plan.
        if plan.state == "pending":
            self._book.note_request(plan)
        save(plan)
        self._record(plan.state, why=why)
        if plan.state != "pending":
            return view(plan)
        return view(plan) | {
            "notified": self._services.notify(*notice(plan, self._services.settings.name))
        }

    def _approvals(self) -> Json:
        self._access.require_some()
        found = [plan for plan in self._book.requests() if self._access.may_see(plan.workflow)]
        self._record("done", count=len(found))
        return {"plans": [view(plan) for plan in found]}

    def _approve(self) -> Json:
        plan, save = self._read_plan(self._request.plan)
        if not self._access.may_approve(plan.workflow):
            raise RefusedError(f"Your role is not an approver of {plan.workflow}.")
        return self._decide(
            plans.approve(plan, self._person, self._request.fingerprint, self._services.clock()),
            save,
        )

    def _deny(self) -> Json:
        plan, save = self._read_plan(self._request.plan)
        if not (self._access.may_approve(plan.workflow) or self._person.holds([plan.requester])):
            raise RefusedError(f"Your role is not an approver of {plan.workflow}.")
        return self._decide(plans.deny(plan, self._person, self._services.clock()), save)

    def _decide(self, plan: Plan, save: Callable[[Plan], None]) -> Json:
        self._known["why"] = self._request.why
        self._record("intent")
        save(plan)
        self._record(plan.state)
        return view(plan)

    def _execute(self) -> Json:
        plan, save = self._read_plan(self._request.plan)
        self._operated(plan.workflow)
        asked = self._request
        if (asked.target, asked.workflow, asked.action) != (
            plan.target,
            plan.workflow,
            plan.action,
        ):
            raise BadRequestError(
                f"Plan {plan.id} is to {plan.action} in {plan.workflow} ({plan.target})."
            )
        running = plans.start(plan, self._services.clock())
        approved_ids(self._services.store, plan)
        self._record("started", approver=plan.approver)
        sweeper, target = self._sweeper(plan.workflow)
        sweep = sweeper.begin(
            self._services.new_id(), self._person.arn, {"kind": "execute", "plan": plan.id}
        )
        save(running)
        target.release(self._progress(plan).handles)
        return self._step(sweeper, target, sweep)

    def _continue(self) -> Json:
        sweeper, target = self._sweeper(self._operated(self._request.workflow))
        return self._step(sweeper, target, sweeper.resume(self._request.sweep, self._person.arn))

    def _step(self, sweeper: Sweeper, target: Target, sweep: Sweep) -> Json:
        job = sweep.job
        self._known["action"] = job["kind"]
        if job["kind"] == "execute":
            self._change_some(sweeper, target, sweep)
        else:
            self._known |= {"change": job.get("change"), "selection": job["selection"]}
            is_plan = job["kind"] == "plan"
            sweeper.step(
                sweep,
                jobs.surveying(Selection(**job["selection"]), job["samples"], is_plan=is_plan),
            )
        if sweep.phase != "done":
            return {"sweep": sweep.id, "seen": sweep.tally.seen, "total": sweep.total}
        finish: dict[str, Callable[[Sweep], Json]] = {
            "look": self._finish_look,
            "plan": self._finish_plan,
            "execute": partial(self._finish_change, target),
        }
        return finish[job["kind"]](sweep) | {"unseen": sweep.unseen}

    def _change_some(self, sweeper: Sweeper, target: Target, sweep: Sweep) -> None:
        plan, _ = self._read_plan(sweep.job["plan"])
        plans.start(plan, self._services.clock())  # It may have been denied since the last step.
        planned, progress = approved_ids(self._services.store, plan), self._progress(plan)
        sweeper.step(sweep, jobs.acting(target, plan.action, planned, progress, self._record))
        if sweep.phase != "done":
            self._record("progress", count=progress.changed)

    def _finish_look(self, sweep: Sweep) -> Json:
        tally = sweep.tally
        self._record("done", count=tally.count, items=[each["id"] for each in tally.samples])
        return {
            "count": tally.count,
            "total": max(sweep.total, tally.seen),
            "reasons": tally.reasons,
            "oldest_seconds": tally.oldest_seconds,
            "messages": tally.samples,
        }

    def _finish_plan(self, sweep: Sweep) -> Json:
        item_ids = chosen_ids(self._services.store, sweep.id, sweep.pages)
        workflow, action = self._request.workflow, sweep.job["change"]
        plan = Plan(
            id=sweep.id,
            target=self._request.target,
            workflow=workflow,
            action=action,
            selection=sweep.job["selection"],
            requester=self._person.arn,
            count=len(item_ids),
            total=max(sweep.total, sweep.tally.seen),
            reasons=sweep.tally.reasons,
            samples=sweep.tally.samples,
            pages=sweep.pages,
            fingerprint=plans.fingerprint(workflow, action, item_ids),
            expires_at=self._services.clock() + plans.PLANNED_SECONDS,
        )
        self._record(
            "planned", plan=plan.id, count=plan.count, items=[each["id"] for each in plan.samples]
        )
        self._book.add(plan)
        return view(plan)

    def _finish_change(self, target: Target, sweep: Sweep) -> Json:
        plan, save = self._read_plan(sweep.job["plan"])
        progress, failures = self._progress(plan), sweep.tally.failures
        if not progress.is_complete and _has_met_everything(target, sweep, plan.action):
            progress.confirm_the_rest()
            gone = max(plan.count - progress.changed - sum(failures.values()), 0)
        else:
            gone = 0
        # A plan with items left stays open until it expires, so that they can be retried.
        is_done = progress.changed + gone >= plan.count
        counts = {
            "count": progress.changed,
            "gone": gone,
            "unconfirmed": progress.unconfirmed,
            "failures": failures,
        }
        self._record("done" if is_done else "incomplete", **counts)
        if is_done and plan.state == "running":
            save(replace(plan, state="done", changed=progress.changed))
        return {"plan": plan.id, "planned": plan.count, "complete": is_done, **counts}

    def _audit(self) -> Json:
        self._access.require_some()
        request, access = self._request, self._access
        self._record("done")
        records, cursor = self._services.trail.read(request.since, request.cursor or None)
        visible = [each for each in records if access.may_see(each.get("workflow", ALL_WORKFLOWS))]
        return {"records": visible, "cursor": cursor}

    def _operated(self, workflow: str) -> str:
        if workflow not in {*self._services.settings.workflows, ALL_WORKFLOWS}:
            raise BadRequestError("The gateway has no such workflow. Check it, or deploy again.")
        self._known["workflow"] = workflow
        if not self._access.may_operate(workflow):
            raise RefusedError(f"Your role is not an operator of {workflow}. See [operators].")
        return workflow

    def _read_plan(self, plan_id: str) -> tuple[Plan, Callable[[Plan], None]]:
        self._access.require_some()
        plan, save = self._book.read(plan_id)
        self._known |= {
            "target": plan.target,
            "workflow": plan.workflow,
            "change": plan.action,
            "plan": plan.id,
            "count": plan.count,
        }
        return plan, save

    def _progress(self, plan: Plan) -> Progress:
        return Progress(self._services.store, plan, self._services.clock)

    def _sweeper(self, workflow: str) -> tuple[Sweeper, Target]:
        kind = self._known["target"] = self._request.target
        if (kind, workflow) == (DLQ, ALL_WORKFLOWS):
            raise BadRequestError("Dead letters are repaired one workflow at a time.")
        target = self._services.target_of(kind, workflow)
        return Sweeper(
            self._services.store, f"{kind}#{workflow}", target, self._services.clock
        ), target

    def _record(self, outcome: str, **fields: object) -> None:
        known = self._known | {"outcome": outcome, **fields}
        self._services.trail.record(
            {key: value for key, value in known.items() if value not in (None, "")}
        )


def _has_met_everything(target: Target, sweep: Sweep, action: str) -> bool:
    """Whether an item that the sweep did not meet is surely gone, and not merely hidden.

    The target is counted again, because items that arrived meanwhile can make up for hidden ones.
    """
    removed = 0 if action == RELEASE else sweep.tally.count
    return not sweep.unseen and target.count() <= sweep.tally.seen - removed
