"""Plays a trial on the real handler, in three parts.

1. Messages come, faults strike, spells pass and people act.
2. Only the spells without an end go on. All work must finish even so, or else it is stuck.
3. All is well again, and a person redrives every dead letter. Then the judges look.
"""

import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import count

from simulation.world import World, configured
from soak.diary import Diary, ids_in
from soak.judges import failures_in
from soak.people import act
from soak.spells import Weather
from soak.tally import Tally
from soak.trials import RETRY_HOURS, Trial

_START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
_LONGEST_SPELL_SECONDS = 3 * 3600
# Within this time anything that waits has expired, and has had its dead letter.
_PATIENCE_SECONDS = (RETRY_HOURS + 2) * 3600
_MAX_ROUNDS_OF_PATIENCE = 20
_REDRIVES_AT_THE_END = 2
_ONE_RUN_FAILS_IN = 30


def play(trial: Trial) -> Tally:
    config = configured(**{"retry_hours": RETRY_HOURS, **trial.settings})
    world = World(config, seed=trial.seed, start=_START, airflow_version=trial.airflow_version)
    diary, weather = Diary(world), Weather(world, trial.seconds_to_run)
    world.executor.max_active_runs = trial.max_active_runs
    world.executor.fails = lambda ids: zlib.crc32(str(ids).encode()) % _ONE_RUN_FAILS_IN == 0
    for day in trial.scheduled_days:
        date = datetime.fromisoformat(day).replace(tzinfo=UTC)
        world.dag.add_run(f"scheduled__{date.isoformat()}", {}, date)
    with world.running():
        _every_minute(world, lambda: diary.note_minute(weather.troubles))
        world.faults.level = trial.fault_level
        _go_through(trial, world, diary, weather)
        world.faults.level = 0
        _work_until_nothing_moves(world)
        stuck = _unfinished(world)
        _put_everything_right(world, weather)
        stuck = stuck or _unfinished(world)
        diary.note_minute(weather.troubles)
    failures = {"stuck": stuck} if stuck else {}
    return Tally(
        events=len(diary.events),
        runs=len(world.dag.runs),
        failures=failures_in(world, diary) | failures,
        faults=dict(world.faults.counts),
    )


def _every_minute(world: World, action: Callable[[], object]) -> None:
    action()
    world.scheduler.call_later(60, partial(_every_minute, world, action))


def _go_through(trial: Trial, world: World, diary: Diary, weather: Weather) -> None:
    scheduler, numbers = world.scheduler, count()

    def send(body: str, group: str) -> None:
        if world.workflow.fifo:
            world.queue.send(body, group, deduplication_id=f"sent-{next(numbers)}")
        else:
            world.queue.send(body)

    for spell in trial.spells:
        scheduler.call_later(spell.at, partial(weather.begin, spell))
    for sending in trial.sendings:
        scheduler.call_later(sending.at, partial(send, sending.body, sending.group))
    for at, action in sorted(trial.actions):
        scheduler.sleep(_START + at - scheduler.now)
        act(action, world, diary)
    spells_end = (each.at + min(each.seconds, _LONGEST_SPELL_SECONDS) for each in trial.spells)
    end = max([*spells_end, *(each.at for each in trial.sendings)])
    scheduler.sleep(_START + end + 1 - scheduler.now)


def _work_until_nothing_moves(world: World) -> None:
    before = None
    for _ in range(_MAX_ROUNDS_OF_PATIENCE):
        now = len(world.executor.executions), len(world.queue.messages), len(world.windows.indexed)
        if now == before:
            break
        before = now
        world.work_off(_PATIENCE_SECONDS)


def _unfinished(world: World) -> list[str]:
    return [*sorted(ids_in(world.queue.messages.values())), *world.windows.indexed]


def _put_everything_right(world: World, weather: Weather) -> None:
    weather.clear_up()
    weather.seconds_to_run, world.executor.max_active_runs = 5, float("inf")
    for redrives_left in reversed(range(_REDRIVES_AT_THE_END + 1)):
        _work_until_nothing_moves(world)
        while world.executor.live:
            world.scheduler.sleep(60)
        for letter in list(world.dead_letters.messages.values()) if redrives_left else []:
            world.redrive(letter)
