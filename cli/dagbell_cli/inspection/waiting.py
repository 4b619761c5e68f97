"""Why a workflow's messages wait, according to its latest deferrals."""

import time
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from dagbell.contract.names import WorkflowNames
from dagbell.sqs.backoff import MAX_DELAY_SECONDS, delay_seconds
from dagbell_cli.inspection.log_search import Line, entries_with, lines_in

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient

_SECONDS_TO_BE_LOGGED = 90  # A retry has to be received, handled and shipped to CloudWatch.
# An outage can log megabytes a minute. The search goes back a step at a time, until it has enough.
_STEPS_BACK = (60, 300, MAX_DELAY_SECONDS + _SECONDS_TO_BE_LOGGED)
_ENOUGH_ENTRIES = 200


@dataclass(frozen=True)
class Wait:
    reason: str
    detail: str | None
    oldest_seconds: int
    advice: str


def waits_of(logs: "CloudWatchLogsClient", names: WorkflowNames) -> list[Wait]:
    """One for each reason, the latest first."""
    now, end = time.time(), None
    entries: list[tuple[float, str]] = []
    for seconds in _STEPS_BACK:
        found = entries_with("oldest_sent_at", logs, names, now - seconds, end)
        entries += islice(found, _ENOUGH_ENTRIES - len(entries))
        end = now - seconds
    lines = [(at, line) for at, text in sorted(entries) for line in lines_in(text)]
    current: dict[str, list[Line]] = {}
    seen: set[str] = set()  # Only a message's last deferral says why it waits now.
    for at, line in reversed(lines):
        messages = {each["message_id"] for each in line.get("waiting", ())} - seen
        seen |= messages
        if messages and "oldest_sent_at" in line and now < _tried_again_by(at, line):
            current.setdefault(line["reason"], []).append(line)
    return [
        Wait(
            reason,
            alike[0].get("detail"),
            round(now - min(line["oldest_sent_at"] for line in alike)),
            alike[0]["advice"],
        )
        for reason, alike in current.items()
    ]


def _tried_again_by(at: float, line: Line) -> float:
    return at + delay_seconds(at - line["oldest_sent_at"], jitter=0) + _SECONDS_TO_BE_LOGGED
