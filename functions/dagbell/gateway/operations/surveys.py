"""The operations that only read a target: a look, and the making of a plan."""

from dagbell.contract.repairs import ACTIONS, DELETE, BadRequestError, RefusedError
from dagbell.core.stored import StoredFields
from dagbell.gateway.common.items import Selection
from dagbell.gateway.masking.messages import mask_selection
from dagbell.gateway.operations.calls import Call, Json
from dagbell.gateway.planning import plans
from dagbell.gateway.planning.approvals import view
from dagbell.gateway.planning.plan_items import chosen_ids
from dagbell.gateway.planning.plans import Plan
from dagbell.gateway.sweeping import jobs, listings
from dagbell.gateway.sweeping.sweeps import Sweep, Sweeper

_SELECTION = StoredFields(Selection, "ids records events reasons older_than newer_than")


def look(call: Call) -> Json:
    request = call.request
    return _begin(call, {"kind": "look", "samples": request.samples, "ids_only": request.ids_only})


def plan(call: Call) -> Json:
    action, known = call.request.action, ACTIONS[call.request.target]
    if action not in known:
        raise BadRequestError(f"The action must be {' or '.join(known)}.")
    return _begin(call, {"kind": "plan", "change": action})


def _begin(call: Call, job: Json) -> Json:
    request = call.request
    workflow = call.operated(request.workflow)
    job |= {"workflow": workflow, "selection": _SELECTION.of(request.selection)}
    call.known |= {"target": request.target, **_described(job)}
    if action := job.get("change"):
        if action == DELETE and request.selection.is_everything:
            raise BadRequestError("A delete needs a filter, such as --reason or --older-than.")
        job["at_most"] = most_without_why(call, is_destructive=action == DELETE)
    call.record("intent")
    sweeper = call.sweeper(workflow)
    return step(call, sweeper, sweeper.begin(call.person.arn, job))


def most_without_why(call: Call, *, is_destructive: bool) -> int | None:
    """If the caller gave no reason, the largest plan that they could still submit."""
    request = call.request
    if request.why or not request.will_submit:
        return None
    return call.book.allowance(request.target, request.workflow, is_destructive=is_destructive)


def step(call: Call, sweeper: Sweeper, sweep: Sweep) -> Json:
    job, selection = sweep.job, _SELECTION.read(sweep.job["selection"])
    call.known |= _described(job)
    if job["kind"] == "plan":
        visit, finish = jobs.planning(selection, job.get("at_most")), finish_plan
    else:
        visit, finish = jobs.listing(call.services.store, selection, job), _finish_look
    sweeper.step(sweep, visit)
    return finish(call, sweep) | {"unseen": sweep.unseen} if sweep.phase == "done" else sweep.so_far


def _described(job: Json) -> Json:
    return {"change": job.get("change"), "selection": mask_selection(job["selection"])}


def _finish_look(call: Call, sweep: Sweep) -> Json:
    tally = sweep.tally
    call.record("done", count=tally.count, items=listings.item_ids(tally.samples))
    return {
        "selection": call.known["selection"],
        "count": tally.count,
        "total": max(sweep.total, tally.seen),
        "reasons": tally.reasons,
        "oldest_seconds": tally.oldest_seconds,
        "messages": tally.samples,
        "listing": sweep.id,
        "pages": sweep.pages,
    }


def page(call: Call) -> Json:
    """One of the pages that a long look has stored."""
    call.access.require_some()
    stored = listings.read_page(
        call.services.store, call.request.sweep, call.request.page, call.person.arn
    )
    call.operated(stored["workflow"])
    call.record("done", items=listings.item_ids(stored["entries"]))
    return {"messages": stored["entries"]}


def finish_plan(call: Call, sweep: Sweep) -> Json:
    at_most = sweep.job.get("at_most")
    if at_most is not None and sweep.tally.count > at_most:
        raise RefusedError(plans.WHY_NEEDED)
    item_ids = chosen_ids(call.services.store, sweep.id, sweep.pages)
    workflow, action, sets = call.request.workflow, sweep.job["change"], sweep.job.get("sets", {})
    made = Plan(
        id=sweep.id,
        target=call.request.target,
        workflow=workflow,
        action=action,
        sets=sets,
        selection=mask_selection(sweep.job["selection"]),
        requester=call.person.arn,
        count=len(item_ids),
        total=max(sweep.total, sweep.tally.seen),
        reasons=sweep.tally.reasons,
        samples=sweep.tally.samples,
        pages=sweep.pages,
        fingerprint=plans.fingerprint(workflow, plans.exact_action(action, sets), item_ids),
        expires_at=call.services.clock() + plans.PLANNED_SECONDS,
    )
    call.record(
        "planned",
        plan=made.id,
        sets=sets or None,
        count=made.count,
        items=listings.item_ids(made.samples),
    )
    call.book.add(made)
    return view(made)
