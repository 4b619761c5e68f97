"""The checks that `dagbell doctor` adds for a workflow with `logical_date`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dagbell.airflow.client import Airflow
from dagbell.airflow.dates import DateRange
from dagbell.contract.answers import Check, Timetable
from dagbell.core.deferrals import DeferError
from dagbell.reading.shaping import Shaping

_IF_THE_SCHEDULE_IS_FIRST = {
    "reject": "becomes a dead letter",
    "skip": "is ignored",
    "rerun": "reruns that run, which has none of dagbell's conf",
}
# Runs that an asset starts have no date on Airflow 3, and the moment of the update on Airflow 2.
_TAKE_NO_DATES = {None, "None", "Asset", "Dataset", "Partitioned Asset", "PartitionedAtRuntime"}
_HALF_A_YEAR = 183 * 86_400


def examine_dated(airflow: Airflow, shaping: Shaping) -> Iterator[Check]:
    dag_id = airflow.dag_id
    yield _range(airflow.date_ranges(), dag_id)
    yield _schedule(airflow.dag_details(), shaping)
    if shaping.if_date_taken != "rerun":
        return
    if airflow.may_clear_runs():
        yield Check("rerun", "ok", "The user may clear runs.")
    else:
        fix = "Grant " + granting("can_edit", f"DAG Run:{dag_id}")
        yield Check("rerun", "failed", "The user may not clear runs, which a rerun does.", fix)


def granting(action: str, resource: str) -> str:
    """Airflow's UI does not offer a permission on one DAG's runs until this command has made it."""
    command = f'airflow roles add-perms ROLE -a {action} -r "{resource}"'
    return f"{action} on {resource} with `{command}`."


def timetable_of(airflow: Airflow, details: Mapping[str, Any], now: float) -> Timetable:
    summary, sides = _schedule_in(details), ("data_interval_start", "data_interval_end")
    runs: list[Mapping[str, Any]] = [{side: details.get(f"next_dagrun_{side}") for side in sides}]
    with suppress(DeferError):  # Runs of the other season show whether the DAG's clocks change.
        runs += _scheduled_runs(airflow, now)
        runs += _scheduled_runs(airflow, now - _HALF_A_YEAR)
    intervals = {(run[sides[0]], run[sides[1]]) for run in runs if all(map(run.get, sides))}
    return Timetable(
        summary=None if summary in _TAKE_NO_DATES else summary,
        default_timezone=details.get("timezone") or "UTC",
        is_airflow_2=airflow.session.is_airflow_2,
        start_date=details.get("start_date"),
        intervals=sorted(intervals, reverse=True),
    )


def _scheduled_runs(airflow: Airflow, until: float) -> list[Mapping[str, Any]]:
    """Airflow 2 cannot select by type, so there they must be among the newest runs."""
    is_airflow_2 = airflow.session.is_airflow_2
    date = "execution_date" if is_airflow_2 else "logical_date"
    query = {f"{date}_lte": datetime.fromtimestamp(until, UTC).isoformat(), "order_by": f"-{date}"}
    page = airflow.list_runs(query | ({} if is_airflow_2 else {"run_type": "scheduled"}))
    return [run for run in (page or {}).get("dag_runs", []) if run.get("run_type") == "scheduled"]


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
    if len({*starts}) > 1:
        return Check(
            "dates",
            "warning",
            f"Some tasks start on {max(starts):%Y-%m-%d %H:%M}, in UTC. A run for an earlier date "
            "succeeds without them.",
            "Unless that is meant, give all tasks the same start_date.",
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
        "To leave its dates to dagbell, set schedule=None.",
    )


def _schedule_in(details: Mapping[str, Any]) -> str | None:
    if interval := details.get("schedule_interval"):  # Airflow 2. A timedelta has no "value".
        return str(interval.get("value", interval))
    return details.get("timetable_summary")
