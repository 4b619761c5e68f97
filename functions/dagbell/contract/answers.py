"""The parts of what a workflow's function answers to the questions of questions.py."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Timetable:
    """What Airflow shows of a DAG's own schedule. Times are in ISO format."""

    summary: str | None  # A cron expression or other words for it. None if it takes no dates.
    default_timezone: str  # Airflow shows this as each DAG's zone, whatever zone the DAG has.
    is_airflow_2: bool
    start_date: str | None
    intervals: Sequence[Sequence[str]]  # Of its next run and of some past ones, newest first.


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedWindow:
    """A window that has yet to become a run or a dead letter."""

    name: str  # It is also the ID that its run will have.
    key: str
    state: str  # Open, closed or refused.
    record_ids: list[str]
    missing: list[str]
    closes_at: float
    is_behind_another: bool  # With one_at_a_time, the key's last run has to end first.


@dataclass(frozen=True, slots=True, kw_only=True)
class ExpectedId:
    """What has become of one ID at one deadline."""

    due: float
    id: str
    state: Literal["on_time", "late", "missing", "excused"]
    came_at: float | None = None
    why: str | None = None  # It is excused.
