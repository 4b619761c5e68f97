"""What a sweep does with the items that it meets: look, plan or act."""

import json
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from dagbell.core.batching import batches
from dagbell.gateway.common.items import Item, Selection, Tally, Target
from dagbell.gateway.common.store import Store
from dagbell.gateway.planning.plans import Plan
from dagbell.gateway.planning.progress import Progress
from dagbell.gateway.sweeping.listings import Entry, add_entries
from dagbell.gateway.sweeping.sweeps import Sweep, Visit, Visitor

_PLAN_SAMPLES = 3
# Samples are kept between steps, in a DynamoDB item of 400 kB.
_MAX_SAMPLE_BYTES = 200_000
_RECORD_IDS_PER_ENTRY = 20  # A message can hold more IDs than a page has room for.


def listing(store: Store, selection: Selection, job: Mapping[str, Any]) -> Visitor:
    """Count the selected items. List the first few of them masked, or the record IDs of all."""

    def visit(sweep: Sweep, items: Sequence[Item]) -> Visit:
        selected = [item for item in items if selection.has(item)]
        if job.get("ids_only"):
            entries = [entry for item in selected for entry in _record_ids(item)]
        else:
            entries = list(map(_masked, selected[: max(job["samples"] - sweep.tally.count, 0)]))
        add_entries(store, sweep, entries)
        sweep.tally.add(selected)
        return Visit(is_enough=_has_all_named(selection, sweep.tally))

    return visit


def planning(selection: Selection, at_most: int | None) -> Visitor:
    """Choose the selected items, and sample every reason. Give up once there are too many."""

    def visit(sweep: Sweep, items: Sequence[Item]) -> Visit:
        tally, selected = sweep.tally, [item for item in items if selection.has(item)]
        for item in selected:
            is_new_kind = all(item.reason != each["reason"] for each in tally.samples)
            is_wanted = is_new_kind or len(tally.samples) < _PLAN_SAMPLES
            if is_wanted and len(json.dumps(tally.samples)) < _MAX_SAMPLE_BYTES:
                tally.samples.append(_masked(item))
        tally.add(selected)
        is_too_many = at_most is not None and tally.count > at_most
        return Visit(
            chosen=[item.exact_id for item in selected],
            is_enough=is_too_many or _has_all_named(selection, tally),
        )

    return visit


def _masked(item: Item) -> Entry:
    return {"id": item.id, "reason": item.reason, "age_seconds": item.age_seconds, **item.masked()}


def _record_ids(item: Item) -> list[Entry]:
    shares = list(batches(item.shown_ids().records, max_count=_RECORD_IDS_PER_ENTRY))
    return [{"id": item.id, "record_ids": some} for some in shares or [[]]]


def _has_all_named(selection: Selection, tally: Tally) -> bool:
    return bool(selection.ids) and tally.count >= len(set(selection.ids))


def acting(
    target: Target,
    plan: Plan,
    planned: Container[str],
    progress: Progress,
    record: Callable[..., None],
) -> Visitor:
    """Change only the planned items, and write an audit record before and after each batch."""

    def visit(sweep: Sweep, items: Sequence[Item]) -> Visit:
        progress.meet(items)
        ours = [item for item in items if item.exact_id in planned]
        if not ours:
            return Visit(is_enough=progress.is_complete)
        record("intent", count=len(ours), items=[item.id for item in ours])
        progress.begin_batch(ours)
        failures = target.act(plan.action, ours, **plan.sets)
        done = [item for item in ours if item.id not in failures]
        progress.end_batch(ours, len(done))
        tally = sweep.tally
        tally.add(done)
        tally.failures = dict(Counter(tally.failures) + Counter(failures.values()))
        record("changed", count=len(done), failures=failures)
        return Visit(gone=[item.id for item in done], is_enough=progress.is_complete)

    return visit
