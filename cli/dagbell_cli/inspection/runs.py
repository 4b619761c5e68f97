"""`dagbell runs`: the runs that dagbell has started, with their states and record IDs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Annotated

import typer

from dagbell.core.errors import ConfigError
from dagbell.core.runs import ListedRun
from dagbell_cli.common.asking import Function
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.listing import EVERY_STATE, listed_runs
from dagbell_cli.common.options import AsJson, ConfigPath, Name, WorkflowKey
from dagbell_cli.common.output import counted, say, show_json_lists, show_lines, some_of
from dagbell_cli.common.times import Since, Until, period, written


class StateChoice(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


def runs(
    workflow: WorkflowKey,
    *,
    states: Annotated[
        list[StateChoice] | None, typer.Option("--state", help="Only this state. Repeatable.")
    ] = None,
    since: Since = None,
    until: Until = None,
    ids: Annotated[bool, typer.Option("--ids", help="Print only record IDs, one a line.")] = False,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """List the runs that dagbell has started, newest first, with their states and record IDs."""
    if ids and as_json:
        raise ConfigError("Give either --ids or --json, not both.")
    start, end = period(since, until)
    function = Function.starting_runs(Deployment.chosen(config, name), workflow)
    wanted = [state for state in EVERY_STATE if not states or state in states]
    counts: Counter[str] = Counter()
    found = _counting(listed_runs(function, wanted, start, end), counts)
    if as_json:
        show_json_lists(runs=lambda: (r.as_json() | {"time": written(r.time)} for r in found))
        return
    if ids:
        show_lines([each] for run in found for each in run.record_ids)
    else:
        show_lines([written(r.time), r.state, r.id, some_of(r.record_ids)] for r in found)
    by_state = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    total = counted(counts.total(), "run")
    say(f"{total}: {by_state}." if counts else "There are no such runs.", to_stderr=True)


def _counting(found: Iterable[ListedRun], counts: Counter[str]) -> Iterator[ListedRun]:
    for run in found:
        counts[run.state] += 1
        yield run
