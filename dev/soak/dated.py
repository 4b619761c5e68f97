"""The dated pass: each date's marker is written twice, and must be dealt with exactly twice."""

import json
from collections import Counter
from datetime import date, timedelta
from typing import Literal

from dagbell.reading.shaping import Shaping
from simulation.world import DAG_ID, World
from soak.tally import Tally

_MINUTES_OF_TRAFFIC = 120
_RECOVERY_SECONDS = 2 * 3600
_SHARE_SCHEDULED = 0.3  # Of dates, which a scheduled run holds before any marker comes.
_SHARE_REPEATED = 0.3


def simulate_dated(count: int, seed: int, if_date_taken: Literal["reject", "rerun"]) -> Tally:
    shaping = Shaping(id_format="ord_{day}", logical_date="{day}", if_date_taken=if_date_taken)
    world = World(seed=seed, has_ledger=if_date_taken == "rerun", shaping=shaping)
    days = [date(2000, 1, 1) + timedelta(days=n) for n in range(count // 2)]
    scheduled = {day for day in days if world.chance.random() < _SHARE_SCHEDULED}
    dag = world.airflow.dags[DAG_ID]
    for day in sorted(scheduled):
        dag.add_run(f"scheduled__{day}", {}, shaping.shape_of(f"ord_{day}").logical_date)
    world.runs += [(0, [])] * len(scheduled)

    with world.running(runs_a_second=20):
        world.scheduler.start(lambda: _end_runs(world))
        world.faults.are_on = True
        bodies = [_marker(day, "first") for day in days]
        _send_slowly(world, bodies)
        world.work_off(_RECOVERY_SECONDS)  # Markers that overlap could share one rerun.
        _send_slowly(world, [*(_marker(day, "second") for day in days), *bodies[::3]])
        world.faults.are_on = False
        world.work_off(_RECOVERY_SECONDS)
        world.scheduler.sleep(900)  # The last late requests land.

    # An event is dealt with by a run of its own, by a rerun, or by a dead letter.
    own = Counter(each for _, record_ids in world.runs for each in record_ids)
    own += Counter(f"ord_{dag.runs[each]['logical_date'][:10]}" for each in dag.cleared)
    own += Counter(json.loads(body)["record_id"] for body in world.queue.ever_dead)
    failures = {
        "lost": sum(own[f"ord_{day}"] < 2 for day in days),  # noqa: PLR2004
        "doubled": sum(own[f"ord_{day}"] > 2 for day in days),  # noqa: PLR2004
        "still waiting": len(world.queue.messages),
    }
    faults = {**world.faults.counts, "dates held by a scheduled run": len(scheduled)}
    return Tally(events=2 * len(days), runs=len(dag.runs), failures=failures, faults=faults)


def _marker(day: date, writing: str) -> str:
    return json.dumps({"record_id": f"ord_{day}", "event_id": writing})


def _send_slowly(world: World, bodies: list[str]) -> None:
    for body in bodies:
        for _ in range(1 + world.faults.strikes("repeats by the producer", _SHARE_REPEATED)):
            world.queue.send(body)
        world.scheduler.sleep(_MINUTES_OF_TRAFFIC * 30 / len(bodies))


def _end_runs(world: World) -> None:
    dag = world.airflow.dags[DAG_ID]
    while True:
        world.scheduler.sleep(30)
        for run_id, run in dag.runs.items():
            if run["state"] == "queued":
                dag.set_state(run_id, "success")["end_date"] = f"after {world.scheduler.now} s"
