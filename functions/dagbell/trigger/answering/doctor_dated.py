"""The checks that `dagbell doctor` adds for a workflow with `logical_date`."""

from collections.abc import Iterator, Mapping
from typing import Any

from dagbell.airflow.client import Airflow
from dagbell.airflow.dates import DateRange
from dagbell.contract.questions import Check
from dagbell.reading.shaping import Shaping

_IF_THE_SCHEDULE_IS_FIRST = {
    "reject": "becomes a dead letter",
    "skip": "is ignored",
    "rerun": "reruns that run, which has none of dagbell's conf",
}
# Runs that an asset starts have no date on Airflow 3, and the moment of the update on Airflow 2.
_TAKE_NO_DATES = {None, "None", "Asset", "Dataset", "Partitioned Asset", "PartitionedAtRuntime"}


def examine_dated(airflow: Airflow, shaping: Shaping) -> Iterator[Check]:
    dag_id = airflow.dag_id
    yield _range(airflow.date_ranges(), dag_id)
    yield _schedule(airflow.dag_details(), shaping)
    if shaping.if_date_taken != "rerun":
        return
    if airflow.may_clear_runs():
        yield Check("rerun", "ok", "The user may clear runs.")
    else:
        fix = f"Grant can_edit on DAG Run:{dag_id}."
        yield Check("rerun", "failed", "The user may not clear runs, which a rerun does.", fix)


def _range(ranges: list[DateRange], dag_id: str) -> Check:
    starts = [each.start for each in ranges if each.start]
    ends = [each.end for each in ranges if each.end]
    if len(starts) < len(ranges):
        return Check(
            "dates",
            "warning",
            "No start_date can be seen. If the tasks have one, an earlier date gives an empty run.",
            f"Grant can_read on Task Instances, or set start_date on {dag_id} itself.",
        )
    until = f" to {max(ends):%Y-%m-%d %H:%M}" if len(ends) == len(ranges) else " on"
    return Check("dates", "ok", f"It has tasks from {min(starts):%Y-%m-%d %H:%M}{until}, in UTC.")


def _schedule(details: Mapping[str, Any], shaping: Shaping) -> Check:
    if _schedule_in(details) in _TAKE_NO_DATES:
        return Check("schedule", "ok", "It has no schedule that could take a date.")
    return Check(
        "schedule",
        "warning",
        "Its own schedule competes for dates. An event whose date the schedule has taken "
        f"{_IF_THE_SCHEDULE_IS_FIRST[shaping.if_date_taken]}.",
        "To leave its dates to dagbell, set schedule=None. "
        "Its runs' data intervals then start and end at the logical date.",
    )


def _schedule_in(details: Mapping[str, Any]) -> str | None:
    if interval := details.get("schedule_interval"):  # Airflow 2. A timedelta has no "value".
        return str(interval.get("value", interval))
    return details.get("timetable_summary")
