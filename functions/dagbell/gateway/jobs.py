"""What a sweep does with the items that it meets: look, plan or act."""

import json
from collections import Counter
from collections.abc import Callable, Container, Sequence

from dagbell.gateway.progress import Progress
from dagbell.gateway.sweeps import Sweep, Visit, Visitor
from dagbell.gateway.targets import Item, Selection, Target

# Samples are kept between steps, in a DynamoDB item of 400 kB.
_MAX_SAMPLE_BYTES = 200_000


def surveying(selection: Selection, samples: int, *, is_plan: bool) -> Visitor:
    """Count and sample the selected items. A plan keeps their IDs, and samples every reason."""

    def visit(sweep: Sweep, items: Sequence[Item]) -> Visit:
        tally, selected = sweep.tally, [item for item in items if selection.has(item)]
        for item in selected:
            is_new_kind = is_plan and all(item.reason != each["reason"] for each in tally.samples)
            if is_new_kind or len(tally.samples) < samples:
                sample = {"id": item.id, "reason": item.reason, "age_seconds": item.age_seconds}
                if len(json.dumps(tally.samples)) < _MAX_SAMPLE_BYTES:
                    tally.samples.append({**sample, **item.masked()})
        tally.add(selected)
        has_all_named = bool(selection.ids) and tally.count >= len(set(selection.ids))
        chosen = [item.exact_id for item in selected] if is_plan else []
        return Visit(chosen=chosen, is_enough=has_all_named)

    return visit


def acting(
    target: Target,
    action: str,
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
        failures = target.act(action, ours)
        done = [item for item in ours if item.id not in failures]
        progress.end_batch(ours, len(done))
        tally = sweep.tally
        tally.add(done)
        tally.failures = dict(Counter(tally.failures) + Counter(failures.values()))
        record("changed", count=len(done), failures=failures)
        return Visit(gone=[item.id for item in done], is_enough=progress.is_complete)

    return visit
