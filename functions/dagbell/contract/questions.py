"""What the CLI and the schedule ask a workflow's function by invoking it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

QUESTION_KEY = "dagbell"
DOCTOR_EVENT = {QUESTION_KEY: "doctor"}
WATCH = "watch"
# How two commands start their events' IDs. `catch-up` adds the time when the object was written.
CATCH_UP_PREFIX = "catch-up/"
REPLAY_PREFIX = "replay-"
WATCH_ADVICE = "Check its schedule in EventBridge, and the Airflow user's can_read."
NO_WINDOWS: dict[str, Any] = {"answer": {"windows": [], "start": None}}


class Question(StrEnum):
    DOCTOR = "doctor"
    RUNS = "runs"
    RUN = "run"
    SUMMARY = "summary"
    REPLAY_UNIT = "replay_unit"
    REPLAY_START = "replay_start"
    RERUN = "rerun"
    WINDOWS = "windows"
    HISTORY = "history"
    EXPECTED = "expected"
    EXCUSE = "excuse"


# Whoever invokes the function through this alias may ask only the questions that change nothing.
LOOKING_ALIAS = "look"
LOOKING = (
    *(Question.DOCTOR, Question.RUNS, Question.RUN),
    *(Question.SUMMARY, Question.REPLAY_UNIT, Question.WINDOWS),
    *(Question.HISTORY, Question.EXPECTED),
)


def event_for(question: Question, **about: object) -> dict[str, object]:
    """The function answers with `answer` or `error`, or with neither if it does not know how.

    A function from before these questions takes the event for an empty batch, and does not crash.
    """
    return {QUESTION_KEY: question, "about": about, "Records": []}


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """What a workflow's schedule tells its function."""

    dagbell: str = WATCH
    alarm_after_minutes: int = 30
    # The workflow's place among those of its stack. Without one, the watch logs in at once.
    turn: int | None = None
    watches: int = 0  # How many the stack has. Without the stack's own alarms, it is 0.
