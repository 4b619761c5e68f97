"""`doctor` compares a dated workflow with its DAG's schedule, and its cure always works."""

import tomllib
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from dagbell.contract.answers import Timetable
from dagbell.contract.questions import DOCTOR_EVENT
from dagbell.reading.shaping import Shaping
from dagbell_cli.inspection.doctor import checks_in
from dagbell_cli.inspection.timetable import timetable_checks

NEW_YORK = "America/New_York"
DAILY = Shaping(id_format="in/{day:%Y%m%d}.csv", logical_date="{day}")
UNTYPED = Shaping(id_format="in/{day}.csv", logical_date="{day}")
HOURLY = Shaping(id_format="in/{at:%Y%m%d%H}.csv", logical_date="{at}")
WEEKLY = Shaping(id_format="in/{week:%G-W%V}.csv", logical_date="{week}")
MONTHLY = Shaping(id_format="in/{month:%Y%m}.csv", logical_date="{month}")
BY_DAYS = {"data_interval": "1d"}
IN_NEW_YORK = BY_DAYS | {"timezone": NEW_YORK}


def timetable(summary, *times, start_date=None):
    times = [f"2026-{each}:00:00Z" for each in times]
    return Timetable(
        summary=summary,
        default_timezone="UTC",
        is_airflow_2=False,
        start_date=start_date,
        intervals=list(zip(times[::2], times[1::2], strict=True)),
    )


MIDNIGHTS = timetable("0 0 * * *", "12-24T00", "12-25T00")
NEW_YORKS = timetable("0 0 * * *", "12-24T05", "12-25T05")


def verdict(schedule, shaping):
    return {each.name: each for each in timetable_checks(schedule, shaping)}.get("interval")


@pytest.mark.parametrize(
    ("schedule", "shaping", "cure"),
    [
        (MIDNIGHTS, DAILY, BY_DAYS),
        (MIDNIGHTS, replace(DAILY, data_interval="2d"), BY_DAYS),
        (NEW_YORKS, DAILY, IN_NEW_YORK),
        (NEW_YORKS, replace(UNTYPED, **BY_DAYS), {"timezone": NEW_YORK}),
        (NEW_YORKS, replace(DAILY, timezone=NEW_YORK, data_interval="24h"), BY_DAYS),
        (
            timetable("0 6 * * *", "12-24T11", "12-25T11"),
            replace(DAILY, **IN_NEW_YORK),
            {"logical_date": "{day:%Y-%m-%d}T06:00"},
        ),
        (timetable("0 6 * * *", "12-24T06", "12-24T06"), UNTYPED, {"logical_date": "{day}T06:00"}),
        (
            timetable("0 6 * * *", "12-24T06", "12-24T06"),
            replace(UNTYPED, logical_date="{day}T05:00"),
            {"logical_date": "{day}T06:00"},
        ),
        (timetable("0 * * * *", "12-24T05", "12-24T06"), HOURLY, {"data_interval": "1h"}),
        (timetable("0 0 * * 1", "12-21T00", "12-28T00"), WEEKLY, {"data_interval": "1w"}),
        (timetable("0 0 1 * *", "02-01T00", "03-01T00"), MONTHLY, {"data_interval": "1mo"}),
        (timetable("1 day, 0:00:00", "12-24T00", "12-25T00"), DAILY, BY_DAYS),
    ],
)
def test_a_wrong_interval_fails_with_the_lines_that_cure_it(schedule, shaping, cure):
    check = verdict(schedule, shaping)

    assert check.result == "failed"
    assert tomllib.loads(check.fix.partition("\n")[2]) == cure
    assert verdict(schedule, replace(shaping, **cure)).result == "ok"


@pytest.mark.parametrize(
    ("schedule", "shaping", "result", "advice"),
    [
        (timetable("0 0 * * *", "12-24T00", "12-24T00"), DAILY, "ok", ""),
        (
            timetable("0 0 * * *", "12-24T00", "12-24T00"),
            replace(DAILY, **BY_DAYS),
            "failed",
            "Remove",
        ),
        (timetable("0 0 * * 1-5", "12-24T00", "12-25T00"), DAILY, "failed", "schedule=None"),
        (timetable("0 0 * * 0", "12-20T00", "12-27T00"), WEEKLY, "failed", "schedule=None"),
        (timetable("7 0 * * *", "12-24T05", "12-25T05"), DAILY, "warning", "Compare"),
        (MIDNIGHTS, replace(HOURLY, **BY_DAYS), "warning", "round the date down"),
        (MIDNIGHTS, Shaping(logical_date="{y}-{m}-{d}", **BY_DAYS), "warning", "Compare"),
        (timetable("0 0 30 2 *"), DAILY, "warning", "Compare"),
        (timetable("0 0 * * *"), DAILY, "warning", "Compare"),
        (timetable("After each workday", "12-24T00", "12-25T00"), DAILY, "warning", "Compare"),
        (replace(MIDNIGHTS, summary=None), DAILY, "warning", 'data_interval = "1d"'),
    ],
)
def test_other_schedules_get_a_true_verdict(schedule, shaping, result, advice):
    check = verdict(schedule, shaping)

    assert (check.result, advice in check.fix) == (result, True)


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        (3, {"timetable_summary": "0 0 * * *"}),
        (2, {"schedule_interval": {"value": "@daily"}}),
    ],
)
def test_the_function_reports_the_zone_and_the_last_scheduled_run(make_trigger, version, fields):
    trigger = make_trigger(version, shaping=DAILY)
    dag = trigger.airflow.dags["process_orders"]
    dag.fields = fields
    ((start, end),) = NEW_YORKS.intervals
    run = dag.add_run("scheduled__1", {}, datetime(2020, 1, 1, tzinfo=UTC))
    run.update(data_interval_start=start, data_interval_end=end, run_type="scheduled")

    checks = {each.name: each for each in checks_in(trigger.call(DOCTOR_EVENT))}

    assert NEW_YORK in checks["timezone"].finding
    assert tomllib.loads(checks["interval"].fix.partition("\n")[2]) == IN_NEW_YORK


@pytest.mark.parametrize(
    ("schedule", "zone"),
    [
        (MIDNIGHTS, None),
        (timetable("0 0 * * *", "12-24T00", "12-25T00", "06-23T23", "06-24T23"), "Europe/London"),
        (timetable("0 0 * * *", "12-24T00", "12-25T00", "06-23T09", "06-24T09"), None),
        (timetable("0 0 * * *", "06-24T05", "06-25T05"), "America/Chicago"),
        (timetable("0 0 * * *", "12-24T17", "12-25T17"), "Asia/Bangkok"),
        (timetable(None, start_date="2025-01-01T05:00:00Z"), NEW_YORK),
    ],
)
def test_the_dags_zone_is_worked_out_from_its_times(schedule, zone):
    named = [each.finding for each in timetable_checks(schedule, DAILY) if each.name == "timezone"]

    assert [zone in each for each in named] == ([True] if zone else [])
