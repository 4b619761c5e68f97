"""Finds lines in a workflow's log."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from dagbell.contract.names import WorkflowNames
from dagbell.core.errors import DagbellError

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient

Line = dict[str, Any]


def entries_with(
    text: str,
    logs: "CloudWatchLogsClient",
    names: WorkflowNames,
    start: float,
    end: float | None = None,
) -> Iterator[tuple[float, str]]:
    """The times and texts of the entries that may hold the text. The caller must check."""
    bounds: dict[str, Any] = {"startTime": max(int(start * 1000), 0)}
    if end:
        bounds["endTime"] = int(end * 1000)
    pages = logs.get_paginator("filter_log_events").paginate(
        logGroupName=names.log_group, filterPattern=_search_term(text), **bounds
    )
    try:
        yield from ((e["timestamp"] / 1000, e["message"]) for page in pages for e in page["events"])
    except logs.exceptions.ResourceNotFoundException:
        raise DagbellError(
            f"There is no log group {names.log_group}. Check your AWS profile and region."
        ) from None


def lines_in(entry: str) -> Iterator[Line]:
    for line in entry.split("\n"):
        if line.startswith("{"):
            try:
                yield json.loads(line)
            except ValueError:
                continue  # A timeout can cut a log line short.


def about_one_event_each(lines: Iterable[Line]) -> Iterator[Line]:
    """A line that lists several events is repeated for each."""
    for line in lines:
        yield from (line | entry for entry in line.get("events") or line.get("waiting") or [{}])


def _search_term(text: str) -> str:
    """The longest part of the text that needs no escaping in a log filter or in JSON."""
    plain = max(re.findall(r"[A-Za-z0-9_.:/=+-]{1,256}", text), key=len, default="record_ids")
    return f'"{plain}"'
