"""The operations that ask for approval of a plan, and that give or refuse it."""

from collections.abc import Callable

from dagbell.contract.repairs import RefusedError
from dagbell.gateway.operations.calls import Call, Json
from dagbell.gateway.planning import plans
from dagbell.gateway.planning.approvals import notice, view
from dagbell.gateway.planning.plans import Plan


def submit(call: Call) -> Json:
    plan, save = call.read_plan(call.request.plan)
    call.operated(plan.workflow)
    now, why = call.services.clock(), call.request.why
    plans.require_submitter(plan, call.person, now)
    call.record("intent", why=why)
    plan = plans.submit(plan, why, now, needs_approval=not call.book.take_allowance(plan))
    # List the request before saving it, so that approvers can find every pending plan.
    if plan.state == "pending":
        call.book.note_request(plan)
    save(plan)
    call.record(plan.state, why=why)
    if plan.state != "pending":
        return view(plan)
    return view(plan) | {
        "notified": call.services.notify(*notice(plan, call.services.settings.name))
    }


def approvals(call: Call) -> Json:
    call.access.require_some()
    found = [plan for plan in call.book.requests() if call.access.may_see(plan.workflow)]
    call.record("done", count=len(found))
    return {"plans": [view(plan) for plan in found]}


def approve(call: Call) -> Json:
    plan, save = call.read_plan(call.request.plan)
    if not call.access.may_approve(plan.workflow):
        raise RefusedError(f"Your role is not an approver of {plan.workflow}.")
    approved = plans.approve(plan, call.person, call.request.fingerprint, call.services.clock())
    return _decide(call, approved, save)


def deny(call: Call) -> Json:
    plan, save = call.read_plan(call.request.plan)
    if not (call.access.may_approve(plan.workflow) or call.person.holds([plan.requester])):
        raise RefusedError(f"Your role is not an approver of {plan.workflow}.")
    return _decide(call, plans.deny(plan, call.person, call.services.clock()), save)


def _decide(call: Call, plan: Plan, save: Callable[[Plan], None]) -> Json:
    call.known["why"] = call.request.why
    call.record("intent")
    save(plan)
    call.record(plan.state)
    return view(plan)
