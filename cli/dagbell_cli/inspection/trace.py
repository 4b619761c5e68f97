"""`dagbell trace`: what became of a record or an event, read from the functions' logs."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dagbell.contract.names import WorkflowNames
from dagbell.core.errors import DagbellError
from dagbell.reading.ids import loggable_event_id
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, Name, seconds_in
from dagbell_cli.common.output import say, show_json

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient

_COLOURS = {"started": "green", "deferred": "yellow", "rejected": "red"}

Line = Mapping[str, Any]


@dataclass
class Step:
    """One outcome of one event. A deferral that repeats is one step."""

    workflow: str
    event_id: str
    outcome: str
    reason: str | None
    advice: str | None
    run_id: str | None
    run_url: str | None
    first_at: str
    last_at: str
    times: int = 0


def trace(
    wanted: Annotated[str, typer.Argument(metavar="ID", help="A record, event or SQS message ID.")],
    *,
    workflow: Annotated[str | None, typer.Option(help="Search only this workflow.")] = None,
    since: Annotated[str, typer.Option(help="How far back to look, as in 90m, 12h or 30d.")] = "7d",
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show whether an ID was received, deferred or rejected, and which run has it."""
    start = time.time() - seconds_in(since, "--since")
    deployment = Deployment.chosen(config, name)
    chosen = deployment.triggers(only=workflow)
    logs = deployment.session.client("logs")
    steps = [step for names in chosen for step in _steps(_lines_about(wanted, logs, names, start))]
    if as_json:
        show_json({"steps": [asdict(step) for step in steps]})
    else:
        _show(steps)
    if not steps:
        raise DagbellError(
            f"No function has logged that ID in the last {since}. It may still be waiting (see "
            "`dagbell status`), or be older (raise --since). An ID that breaks the ID rule, or "
            "that is in an unreadable message, is never logged."
        )


def _lines_about(
    wanted: str, logs: "CloudWatchLogsClient", names: WorkflowNames, start: float
) -> Iterator[Line]:
    event_id = loggable_event_id(wanted)
    found: dict[tuple[int, str], None] = {}  # A set that keeps its order.
    for term in {_search_term(wanted), _search_term(event_id)}:
        pages = logs.get_paginator("filter_log_events").paginate(
            logGroupName=names.log_group, startTime=max(int(start * 1000), 0), filterPattern=term
        )
        try:
            found |= {
                (e["timestamp"], e["message"]): None for page in pages for e in page["events"]
            }
        except logs.exceptions.ResourceNotFoundException:
            raise DagbellError(
                f"There is no log group {names.log_group}. Check your AWS profile and region."
            ) from None
    for timestamp, text in sorted(found, key=lambda entry: entry[0]):
        for line in _about_one_event_each(_json_lines(text)):
            is_ours = line.get("event_id") == event_id or line.get("message_id") == wanted
            if "record_ids" in line and (is_ours or wanted in line["record_ids"]):
                yield {**line, "at": datetime.fromtimestamp(timestamp / 1000, UTC)}


def _search_term(text: str) -> str:
    """The longest part of the text that needs no escaping in a log filter or in JSON.

    It only narrows the search: the caller then matches the whole ID.
    """
    plain = max(re.findall(r"[A-Za-z0-9_.:/=+-]{1,256}", text), key=len, default="record_ids")
    return f'"{plain}"'


def _json_lines(text: str) -> Iterator[Line]:
    for line in text.split("\n"):
        if line.startswith("{"):
            try:
                yield json.loads(line)
            except ValueError:
                continue  # A timeout can cut a log line short.


def _about_one_event_each(lines: Iterable[Line]) -> Iterator[Line]:
    """A deferral is logged once for a whole batch, with its events in `waiting`."""
    for line in lines:
        yield from ({**line, **entry} for entry in line.get("waiting", [{}]))


def _steps(lines: Iterable[Line]) -> list[Step]:
    steps: dict[object, Step] = {}
    counted = set()
    for line in lines:
        at = line["at"].isoformat(timespec="seconds")
        key = (line["event_id"], line["message"], line.get("reason"), line.get("run_id"))
        details: dict[str, Any] = {
            name: line.get(name) for name in ("reason", "advice", "run_id", "run_url")
        }
        first = Step(
            line["workflow"], line["event_id"], line["message"], first_at=at, last_at=at, **details
        )
        step = steps.setdefault(key, first)
        # A large event takes several lines for one outcome.
        delivery = (key, line["message_id"], line["receive_count"])
        step.times += delivery not in counted
        counted.add(delivery)
        step.last_at = at
    return list(steps.values())


def _show(steps: list[Step]) -> None:
    for workflow, event_id in dict.fromkeys((step.workflow, step.event_id) for step in steps):
        say(f"{workflow}, event {event_id}")
        for step in steps:
            if (step.workflow, step.event_id) == (workflow, event_id):
                repeats = f" ({step.times} times, until {step.last_at})" if step.times > 1 else ""
                what = step.run_id or step.reason
                say(
                    f"  {step.first_at}  {step.outcome:<9}  {what}{repeats}",
                    _COLOURS.get(step.outcome),
                )
                if more := step.run_url or step.advice:
                    say(f"    {more}")
