"""Compares a dated workflow's runs with those of its DAG's own schedule, for `dagbell doctor`.

This is done here and not in the function, whose bundle has a cron library only for deadlines.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from dagbell.config.wildcards import declared_in
from dagbell.contract.answers import Check, Timetable
from dagbell.core.reasons import RejectError
from dagbell.reading.cron import is_cron, ticks
from dagbell.reading.shaping import Shaping
from dagbell.reading.templates import Pieces, parse_template
from dagbell.reading.times import Time, later
from dagbell_cli.common.schedules import interval_length, likely_zone

_YEAR = timedelta(days=400)  # It has both changes of the clocks.
_MAX_TICKS = 10_000
_LEAST_TICKS = 4
_PART_OF_THE_WAY = 0.6
_DAY = timedelta(days=1)
_HOUR = timedelta(hours=1)


def timetable_checks(timetable: Timetable, shaping: Shaping) -> Iterator[Check]:
    intervals = [
        (datetime.fromisoformat(start), datetime.fromisoformat(end))
        for start, end in timetable.intervals
    ]
    zone_name = likely_zone(
        timetable.summary if is_cron(timetable.summary or "") else None,
        [start for start, _ in intervals],
        datetime.fromisoformat(timetable.start_date) if timetable.start_date else None,
        shaping.timezone,
        timetable.default_timezone,
    )
    if zone_name != shaping.timezone:
        yield Check(
            "timezone",
            "warning",
            f"The DAG's times fit {zone_name}, and the workflow's zone is {shaping.timezone}.",
            "Airflow does not show a DAG's zone, so look at the start_date in its file. "
            f'If the IDs are in that zone too, set it, as in timezone = "{zone_name}".',
        )
    zone, seen = ZoneInfo(zone_name), intervals[0] if intervals else None
    if not timetable.summary:
        yield from _without_a_schedule(seen, zone, shaping)
    elif times := _ticks_of(timetable.summary, zone, seen):
        # On Airflow 3, a cron schedule has intervals only if a setting or its class says so.
        if seen or timetable.is_airflow_2:
            has_intervals = not seen or seen[0] != seen[1]
            yield _compared(times, shaping, zone_name, has_intervals=has_intervals)
        else:
            yield _unknown("Airflow shows no run of the DAG's schedule, past or coming")
    else:
        yield _unknown(f"dagbell cannot work out the times of the schedule {timetable.summary}")


def _unknown(cause: str) -> Check:
    fix = "Compare a scheduled run's date and interval with what `dagbell try` shows."
    return Check("interval", "warning", f"{cause}, so the interval was not checked.", fix)


def _without_a_schedule(
    seen: tuple[datetime, datetime] | None, zone: tzinfo, shaping: Shaping
) -> Iterator[Check]:
    if seen and seen[0] != seen[1] and not shaping.data_interval:
        finding = "Its scheduled runs had intervals. Now each starts and ends at the logical date."
        length = interval_length(seen, zone) or "1d"
        fix = f'If the DAG reads data_interval_end, set data_interval = "{length}".'
        yield Check("interval", "warning", finding, fix)


def _compared(
    times: Sequence[datetime], shaping: Shaping, zone_name: str, *, has_intervals: bool
) -> Check:
    if not (difference := _difference(times, shaping, has_intervals=has_intervals)):
        return _unless_ids_stray(times, shaping)
    zone = ZoneInfo(zone_name)
    cure = replace(shaping, data_interval=interval_length(times, zone) if has_intervals else None)
    cures = [cure, cure := replace(cure, timezone=zone_name)]
    piece, *others = parse_template(shaping.logical_date or "").pieces or [None]
    if piece and not others:
        is_time = piece.name in _times_in(shaping)
        day = replace(piece, kind="%Y-%m-%d") if is_time else piece
        cures.append(replace(cure, logical_date=f"{day}T{times[0].astimezone(zone):%H:%M}"))
    for each in cures:
        if not _difference(times, each, has_intervals=has_intervals):
            return Check("interval", "failed", difference, _lines_for(each, shaping))
    fix = "No settings give each run what this schedule would. Set schedule=None in the DAG."
    return Check("interval", "failed", difference, fix)


def _unless_ids_stray(times: Sequence[datetime], shaping: Shaping) -> Check:
    """All is well for an ID that names one of the schedule's times."""
    between = times[1] + (times[2] - times[1]) * _PART_OF_THE_WAY
    if not (found := _run_near(between, shaping, by_day=_is_daily_or_longer(times))):
        return _unknown("The pieces of logical_date have no types that show what it gives")
    if times[0] <= found[0] < times[-1] and found[0] not in times:
        return Check(
            "interval",
            "warning",
            f"An ID could date a run {found[0].isoformat()}, which is no time of the schedule.",
            'If such IDs can come, round the date down, as in logical_date = "{at:%Y-%m-%d}".',
        )
    return Check("interval", "ok", "A run gets the date and interval that the schedule gives.")


def _is_daily_or_longer(times: Sequence[datetime]) -> bool:
    return min(end - start for start, end in pairwise(times)) >= _DAY - _HOUR


def _difference(times: Sequence[datetime], shaping: Shaping, *, has_intervals: bool) -> str | None:
    """The first way in which a run of dagbell's would differ from a scheduled one."""
    if has_intervals and not shaping.data_interval:
        return (
            "The DAG's schedule has intervals, and dagbell sends none. Airflow would give a run an "
            "earlier one, and its schedule could then skip a run or stop."
        )
    if shaping.data_interval and not has_intervals:
        return "The DAG's schedule has no intervals. It would skip a run after one that has."
    scheduled, by_day = dict(pairwise(times)), _is_daily_or_longer(times)
    for tick in times:
        # If the date cannot be foreseen, only the interval's length is checked.
        start, end = _run_near(tick, shaping, by_day=by_day) or (tick, _end_from(tick, shaping))
        if times[0] <= start < times[-1]:
            if start not in scheduled:
                return (
                    f"A run would be dated {start.isoformat()}, which is no time of the DAG's "
                    "schedule. So both would load the same data, each with its own interval."
                )
            if end and end != scheduled[start]:
                return (
                    f"The interval from {start.isoformat()} would end at {end.isoformat()}, and "
                    f"the DAG's own at {scheduled[start].isoformat()}."
                )
    return None


def _run_near(
    tick: datetime, shaping: Shaping, *, by_day: bool
) -> tuple[datetime, datetime | None] | None:
    """The interval for an ID that names that time. A piece with no type is taken for a day."""
    local = tick.astimezone(shaping.zone)
    times = {name: Time(local, f).rounded_down(f) for name, f in _times_in(shaping).items()}
    texts = {name: time.written() for name, time in times.items()}
    untyped = [n for n in parse_template(shaping.logical_date or "").names if n not in times]
    if len(untyped) == 1 and by_day:
        texts[untyped[0]] = f"{local:%Y-%m-%d}"
    with suppress(KeyError, RejectError):
        start, end = shaping.interval_of(Pieces(texts, times))
        return (start, end) if start else None
    return None


def _end_from(start: datetime, shaping: Shaping) -> datetime | None:
    length = shaping.data_interval
    return later(start.astimezone(shaping.zone), length).astimezone(UTC) if length else None


def _times_in(shaping: Shaping) -> dict[str, str]:
    declared = declared_in(parse_template(shaping.id_format or ""))
    return {name: piece.kind for name, piece in declared.items() if piece.is_time}


def _ticks_of(summary: str, zone: tzinfo, seen: tuple[datetime, datetime] | None) -> list[datetime]:
    """A year of the schedule's times, or none if they cannot be known."""
    first = seen[0] if seen else datetime.now(UTC)
    if is_cron(summary):
        times = ticks(summary, zone, first - timedelta(seconds=1))
    elif seen and seen[0] < seen[1] and ("TimeDelta" in summary or summary.endswith(":00")):
        times = (first + (seen[1] - first) * count for count in range(_MAX_TICKS))
    else:
        return []
    found = list(islice(times, _LEAST_TICKS))
    found += islice(takewhile(lambda each: each < first + _YEAR, times), _MAX_TICKS)
    return found if not seen or found[0] == first else []


def _lines_for(cure: Shaping, now: Shaping) -> str:
    keys = ("timezone", "logical_date", "data_interval")
    changes = {key: value for key in keys if (value := getattr(cure, key)) != getattr(now, key)}
    lines = [f'{key} = "{value}"' for key, value in changes.items() if value]
    removal = "Remove data_interval. " if None in changes.values() else ""
    return (removal + "\n".join(["Set this in the workflow:", *lines] if lines else [])).strip()
