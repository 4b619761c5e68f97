"""Gets a workflow's windows from its function, and puts their state into words."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from dagbell.contract.answers import ListedWindow
from dagbell.contract.questions import Question
from dagbell.core.batching import batches
from dagbell.reading.ids import shown_id
from dagbell_cli.common.asking import Function
from dagbell_cli.common.output import some_of

_NAMES_PER_QUESTION = 10  # This many of the largest windows fit an answer.
_MISSING_IDS_SHOWN = 5
_SECONDS_BEFORE_OVERDUE = 10


def unfinished_windows(function: Function) -> Iterator[ListedWindow]:
    """There are none if the workflow does not gather."""
    start = None
    while True:
        page = function.ask(Question.WINDOWS, start=start)
        yield from (ListedWindow(**each) for each in page["windows"])
        if not (start := page["start"]):
            return


def windows_named(function: Function, names: Sequence[str]) -> Iterator[ListedWindow]:
    """Those of them that have not ended."""
    for some in batches(names, max_count=_NAMES_PER_QUESTION):
        page = function.ask(Question.WINDOWS, names=some)
        yield from (ListedWindow(**each) for each in page["windows"])


def is_overdue(window: ListedWindow) -> bool:
    return time.time() - window.closes_at > _SECONDS_BEFORE_OVERDUE


def missing_of(window: ListedWindow) -> str:
    return some_of(window.missing, _MISSING_IDS_SHOWN)


def closing_of(window: ListedWindow) -> str:
    """When it closes, or why it has not become a run yet."""
    at = f"{datetime.fromtimestamp(window.closes_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
    if window.state == "refused":
        return "is about to become a dead letter"
    if window.state == "open" and not is_overdue(window):
        return f"closes by {at}" if window.missing else f"closes at {at}"
    if window.is_behind_another:
        return f"was due at {at}, and starts once Airflow says that its key's last run has ended"
    if window.state == "closed":
        return f"closed at {at}, and Airflow has not taken its run yet"
    return f"was due at {at}, and has not been woken"


def sentence_about(window: ListedWindow) -> str:
    subject = f"The window {shown_id(window.key)}" if window.key else "The window"
    lacks = f" waits for {missing_of(window)}, and" if window.missing else ""
    return f"{subject}{lacks} {closing_of(window)}."
