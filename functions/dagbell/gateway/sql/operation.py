"""The operation that answers a SELECT, and turns an UPDATE or a DELETE into a plan."""

from datetime import datetime
from typing import Any

from sqlglot import exp

from dagbell.contract.repairs import DELETE, OUTBOX, UPDATE, BadRequestError, row_id
from dagbell.gateway.common.items import Selection
from dagbell.gateway.masking.messages import mask_event_id
from dagbell.gateway.operations import surveys
from dagbell.gateway.operations.calls import Call, Json
from dagbell.gateway.planning.plan_items import add_chosen, add_event_ids
from dagbell.gateway.planning.plans import is_destructive
from dagbell.gateway.sql import syntax
from dagbell.gateway.sql.columns import Columns, require_payload_whole
from dagbell.gateway.sql.conditions import Condition
from dagbell.gateway.sql.selects import Select
from dagbell.gateway.sql.terms import Term, plain
from dagbell.gateway.sql.updates import could_spare_a_row, sets_of
from dagbell.gateway.sweeping import jobs
from dagbell.gateway.sweeping.sweeps import Sweep
from dagbell.gateway.targets.outbox_rows import OutboxTarget

MAX_CHANGED_ROWS = 10_000  # They are chosen in one read, which has 20 seconds.
_MAX_ROWS_BY_KEY = 100


def run(call: Call, table: str) -> Json:
    text, columns = call.request.statement, Columns(call.services.settings.workflows)
    names = {table, "Shard", *(each.name for each in columns.all)}
    call.known |= {"target": OUTBOX, "statement": syntax.masked(text, names)}
    workflow = call.operated(call.request.workflow)
    tree = syntax.parse(text, table)
    require_payload_whole(tree)
    database = call.services.database()
    outbox = OutboxTarget(database, workflow, call.services.settings.workflows)
    now = database.now()
    if isinstance(tree, exp.Select):
        return _answer(call, outbox, Select(tree, columns, now))
    sets = sets_of(tree, columns, now)
    job = {"kind": "plan", "change": UPDATE if tree.expressions else DELETE, "sets": sets}
    call.known["change"] = job["change"]
    # Only plain columns, as the check that follows must know what each is compared with.
    condition = Condition(tree.args.get("where"), columns, now, lambda n: plain(columns.of(n)))
    if not (condition.compared and could_spare_a_row(database, condition, workflow, now)):
        raise BadRequestError(
            "A change needs a real condition, which an unfinished row could fail, such as "
            "WHERE Reason = 'no_id'."
        )
    job["selection"] = {"statement": syntax.tidied(tree, condition.hidden)}
    return _plan(call, outbox, condition, job)


def _answer(call: Call, outbox: OutboxTarget, select: Select) -> Json:
    call.record("intent")
    condition = select.condition
    name = "select_open" if condition.excludes_done_rows else "select_any"
    found = call.services.database().read_built(
        "select_named" if condition.event_ids else name,
        select.parts,
        condition.parameters
        | {"event_ids": condition.event_ids}
        | {"workflow": call.request.workflow, "limit": select.max_rows + 1, "skip": select.offset},
    )
    rows, width = found[: select.max_rows], len(select.results)
    masked = [_masked_row(outbox, select, row[:width], row[width:]) for row in rows]
    items = [row_id(row[-1], row[-2]) for row in rows] if select.has_payload else None
    call.record("done", count=len(rows), items=items)
    return {
        "columns": [each.heading for each in select.results],
        "rows": masked,
        "complete": len(found) == len(rows) or len(rows) == select.asked_rows,
    }


def _masked_row(
    outbox: OutboxTarget, select: Select, cells: list[Any], key: list[Any]
) -> list[object]:
    payload = outbox.masked_payload(*key)["body"] if key else None

    def masked(result: Term, cell: object) -> object:
        if result.is_hidden and not (result.sql == "EventId" and select.condition.names(cell)):
            return payload if result.sql == "Payload" else mask_event_id(str(cell))
        return cell.isoformat() if isinstance(cell, datetime) else cell

    return list(map(masked, select.results, cells))


def _plan(call: Call, outbox: OutboxTarget, condition: Condition, job: Json) -> Json:
    job["at_most"] = surveys.most_without_why(
        call, is_destructive=is_destructive(job["change"], job["sets"])
    )
    call.record("intent")
    outbox.event_ids = condition.event_ids
    items = outbox.matching(condition.sql, condition.parameters, MAX_CHANGED_ROWS + 1)
    if len(items) > MAX_CHANGED_ROWS:
        raise BadRequestError(
            f"A statement can change up to {MAX_CHANGED_ROWS:,} rows. Narrow its condition, or use "
            "`dagbell outbox release` or `delete`."
        )
    # Spanner has chosen the rows, so this sweep is over in one visit, and is never stored.
    services = call.services
    sweep = Sweep(
        owner=call.person.arn,
        job=job,
        started_at=services.clock(),
        total=0 if condition.event_ids else outbox.count(),  # Counting reads every row.
    )
    chosen = jobs.planning(Selection(), None)(sweep, items).chosen
    sweep.pages = add_chosen(services.store, sweep.id, 0, chosen)
    if len(items) <= _MAX_ROWS_BY_KEY:
        add_event_ids(services.store, sweep.id, outbox.event_ids_of(items))
    return surveys.finish_plan(call, sweep) | {"unseen": 0}
