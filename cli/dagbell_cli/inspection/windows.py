"""`dagbell windows`: what a gathering workflow holds, and what it is waiting for."""

import heapq
from collections.abc import Iterator
from dataclasses import asdict
from itertools import count
from typing import Annotated

import typer

from dagbell.contract.answers import ListedWindow
from dagbell.reading.ids import shown_id
from dagbell_cli.common.asking import Function
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, Name, WorkflowKey
from dagbell_cli.common.output import counted, say, show_json_lists, show_table, with_progress
from dagbell_cli.common.windows import closing_of, missing_of, unfinished_windows


def windows(
    workflow: WorkflowKey,
    *,
    limit: Annotated[int, typer.Option(min=1, help="How many to show. --json lists all.")] = 50,
    as_json: AsJson = False,
    config: ConfigPath = None,
    name: Name = None,
) -> None:
    """List the windows that have yet to become runs, with the first to close at the top."""
    function = Function.starting_runs(Deployment.chosen(config, name), workflow)
    found: Iterator[ListedWindow] = with_progress(unfinished_windows(function), "Reading windows")
    if as_json:
        show_json_lists(windows=lambda: map(_masked, found))
        return
    numbers = count()
    numbered = zip(found, numbers, strict=False)
    first = heapq.nsmallest(limit, numbered, key=lambda pair: pair[0].closes_at)
    if not first:
        say(f"{workflow} has no open windows.")
        return
    rows = (
        (shown_id(w.key), f"{len(w.record_ids):,}", missing_of(w), closing_of(w)) for w, _ in first
    )
    show_table(["Key", "IDs held", "Missing", "State"], rows)
    if (others := next(numbers) - len(first)) > 0:
        say(f"Not shown: {counted(others, 'more window')}. Raise --limit, or use --json.")


def _masked(window: ListedWindow) -> dict[str, object]:
    return asdict(window) | {
        "key": shown_id(window.key),
        "record_ids": list(map(shown_id, window.record_ids)),
        "missing": list(map(shown_id, window.missing)),
    }
