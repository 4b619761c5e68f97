"""The operation that carries out an approved plan."""

from dataclasses import replace

from dagbell.contract.repairs import IN_PLACE, SQL, BadRequestError
from dagbell.gateway.common.items import Target
from dagbell.gateway.operations.calls import Call, Json
from dagbell.gateway.planning import plans
from dagbell.gateway.planning.plan_items import approved_ids, event_ids_of
from dagbell.gateway.sweeping import jobs
from dagbell.gateway.sweeping.sweeps import Sweep, Sweeper
from dagbell.gateway.targets.outbox_rows import OutboxTarget


def execute(call: Call) -> Json:
    plan, save = call.read_plan(call.request.plan)
    call.operated(plan.workflow)
    asked = call.request
    actions = {plan.action, SQL} if "statement" in plan.selection else {plan.action}
    is_same_target = (asked.target, asked.workflow) == (plan.target, plan.workflow)
    if not is_same_target or asked.action not in actions:
        raise BadRequestError(
            f"Plan {plan.id} is to {plan.action} in {plan.workflow} ({plan.target})."
        )
    running = plans.start(plan, call.services.clock())
    approved_ids(call.services.store, plan)
    call.record("started", approver=plan.approver)
    sweeper = call.sweeper(plan.workflow)
    _narrow(call, sweeper.target, plan.id)
    sweep = sweeper.begin(call.person.arn, {"kind": "execute", "plan": plan.id})
    save(running)
    sweeper.target.release(call.progress(plan).handles)
    return step(call, sweeper, sweep)


def step(call: Call, sweeper: Sweeper, sweep: Sweep) -> Json:
    target = sweeper.target
    plan, _ = call.read_plan(sweep.job["plan"])
    plans.start(plan, call.services.clock())  # It may have been denied since the last step.
    _narrow(call, target, plan.id)
    planned, progress = approved_ids(call.services.store, plan), call.progress(plan)
    sweeper.step(sweep, jobs.acting(target, plan, planned, progress, call.record))
    if sweep.phase != "done":
        call.record("progress", count=progress.changed)
        return sweep.so_far
    return _finish(call, target, sweep) | {"unseen": sweep.unseen}


def _narrow(call: Call, target: Target, plan_id: str) -> None:
    if isinstance(target, OutboxTarget):
        target.event_ids = event_ids_of(call.services.store, plan_id)


def _finish(call: Call, target: Target, sweep: Sweep) -> Json:
    plan, save = call.read_plan(sweep.job["plan"])
    progress, failures = call.progress(plan), sweep.tally.failures
    gone = 0
    if not progress.is_complete and _has_met_everything(target, sweep, plan.action):
        progress.confirm_the_rest()
        gone = max(plan.count - progress.changed - sum(failures.values()), 0)
    # A plan with items left stays open until it expires, so that they can be retried.
    is_done = progress.changed + gone >= plan.count
    counts = {
        "count": progress.changed,
        "gone": gone,
        "unconfirmed": progress.unconfirmed,
        "failures": failures,
    }
    call.record("done" if is_done else "incomplete", **counts)
    if is_done and plan.state == "running":
        save(replace(plan, state="done", changed=progress.changed))
    return {
        "plan": plan.id,
        "action": plan.action,
        "planned": plan.count,
        "complete": is_done,
        **counts,
    }


def _has_met_everything(target: Target, sweep: Sweep, action: str) -> bool:
    """Whether an item that the sweep did not meet is surely gone, and not merely hidden.

    The target is counted again, because items that arrived meanwhile can make up for hidden ones.
    """
    removed = 0 if action in IN_PLACE else sweep.tally.count
    return not sweep.unseen and target.count() <= sweep.tally.seen - removed
