"""Passes each request to its operation.

Guarantee: nothing is shown or changed unless the audit trail already has a record of it.
"""

from collections.abc import Callable

from dagbell.contract.repairs import ALL_WORKFLOWS, OUTBOX, BadRequestError, RefusedError
from dagbell.core.errors import AWS_ERRORS, DagbellError, error_code
from dagbell.gateway.common.people import Person
from dagbell.gateway.common.trail import TrailError
from dagbell.gateway.operations import changes, decisions, surveys
from dagbell.gateway.operations.calls import Call, Json, Services
from dagbell.gateway.operations.requests import Request
from dagbell.gateway.targets.outbox_rows import NO_OUTBOX


def answer(services: Services, caller: str, fields: object) -> Json:
    """Handle one request.

    A refusal is written to the audit trail, then raised as `RefusedError`.
    """
    record: Json = {"who": None, "action": "unknown"}
    try:
        person = Person(caller)
        record["who"] = person.arn
        return _run(Call(services, person, Request.parse(fields), record))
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


def _run(call: Call) -> Json:
    operations: dict[str, Callable[[Call], Json]] = {
        "look": surveys.look,
        "page": surveys.page,
        "plan": surveys.plan,
        "sql": _sql,
        "submit": decisions.submit,
        "approvals": decisions.approvals,
        "approve": decisions.approve,
        "deny": decisions.deny,
        "execute": changes.execute,
        "continue": _continue,
        "audit": _audit,
    }
    if call.request.operation not in operations:
        raise BadRequestError("The gateway has no such operation. Deploy it again.")
    call.known["action"] = call.request.operation
    return operations[call.request.operation](call)


def _sql(call: Call) -> Json:
    outbox = call.services.settings.outbox
    if outbox is None or call.request.target != OUTBOX:
        raise BadRequestError(NO_OUTBOX)
    from dagbell.gateway.sql import operation  # noqa: PLC0415 (bundled only with [spanner])

    return operation.run(call, outbox.table)


def _continue(call: Call) -> Json:
    sweeper = call.sweeper(call.operated(call.request.workflow))
    sweep = sweeper.resume(call.request.sweep, call.person.arn)
    call.known["action"] = sweep.job["kind"]
    step = changes.step if sweep.job["kind"] == "execute" else surveys.step
    return step(call, sweeper, sweep)


def _audit(call: Call) -> Json:
    call.access.require_some()
    request, access = call.request, call.access
    call.record("done")
    records, cursor = call.services.trail.read(request.since, request.cursor or None)
    visible = [each for each in records if access.may_see(each.get("workflow", ALL_WORKFLOWS))]
    return {"records": visible, "cursor": cursor}
