"""`dagbell runs` on ten times the runs, from the command's start to its last line."""

import time
from collections.abc import Iterator

import rig
from bench.comparison import Comparison, take_turns
from bench.stage import PAUSED_DAG, Stage

_WORKFLOW = "paused"


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    _seconds_to_list(stage, 1)  # The function starts and signs in.
    seconds = take_turns(
        {
            "small": lambda: _seconds_to_list(stage, 1000),
            "large": lambda: _seconds_to_list(stage, 10_000),
        },
        rounds,
    )
    stage.forget_runs(PAUSED_DAG)
    yield Comparison(
        title="Listing 10,000 runs",
        unit="s",
        ours=seconds["large"],
        against="1,000",
        theirs=seconds["small"],
        at_most=12,
    )


def _seconds_to_list(stage: Stage, count: int) -> float:
    _fill_history(stage, count)
    began = time.monotonic()
    listed = stage.deployment.dagbell("runs", _WORKFLOW, "--ids").stdout.split()
    seconds = time.monotonic() - began
    if sorted(listed) != sorted(f"ord_{number}" for number in range(1, count + 1)):
        raise rig.RigError(f"`dagbell runs` did not list each of {count} runs once.")
    return seconds


def _fill_history(stage: Stage, count: int) -> None:
    """Copies one run in the database, as creating them all would take minutes."""
    stage.forget_runs(PAUSED_DAG)
    model = {"dag_run_id": "model", "logical_date": None}
    stage.airflow.api("POST", f"/dags/{PAUSED_DAG}/dagRuns", model)
    stage.airflow.query(f"""
        INSERT INTO dag_run
        SELECT copy.*
        FROM dag_run AS model, generate_series(1, {count}) AS number,
        jsonb_populate_record(model, jsonb_build_object(
            'id', nextval(pg_get_serial_sequence('dag_run', 'id')),
            'run_id', 'dagbell__' || md5(number::text),
            'state', 'success',
            'conf', jsonb_build_object('record_ids', jsonb_build_array('ord_' || number)),
            'start_date', now() - (number + 1) * interval '1 second',
            'end_date', now() - number * interval '1 second'
        )) AS copy
        WHERE model.dag_id = '{PAUSED_DAG}' AND model.run_id = 'model'
    """)
    stage.airflow.query("ANALYZE dag_run")
