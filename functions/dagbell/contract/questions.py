"""What the CLI asks a workflow's function by invoking it, and what the function answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

QUESTION_KEY = "dagbell"
DOCTOR_EVENT = {QUESTION_KEY: "doctor"}


class Question(StrEnum):
    DOCTOR = "doctor"
    RUNS = "runs"
    RUN = "run"
    SUMMARY = "summary"
    REPLAY_UNIT = "replay_unit"
    RERUN = "rerun"
    WINDOWS = "windows"


def event_for(question: Question, **about: object) -> dict[str, object]:
    """The function answers with `answer` or `error`, or with neither if it does not know how.

    A function from before these questions takes the event for an empty batch, and does not crash.
    """
    return {QUESTION_KEY: question, "about": about, "Records": []}


@dataclass(frozen=True, slots=True)
class Check:
    """One line of `dagbell doctor`."""

    name: str
    result: Literal["ok", "warning", "failed"]
    finding: str
    fix: str = ""


@dataclass(frozen=True, slots=True)
class DagParam:
    """One of a DAG's params. Its default's value stays in the function, as it could be private."""

    name: str
    schema: dict[str, Any]
    has_default: bool
