"""The scene in which some runs fail, and are found and replayed."""

from collections import Counter

from demo.stage import Stage

FRAGILE_WORKFLOW = "bookings"
FRAGILE_DAG_ID = "book_orders"

_FILE = "orders.txt"
_ORDERS = [f"ord_{number}{'' if number % 6 else 'b'}" for number in range(1, 21)]
_ORDERS_ON_SQLITE = ["ord_6b"]  # It can take only one run at a time.


def failures_are_replayed(stage: Stage) -> None:
    orders = _ORDERS_ON_SQLITE if stage.airflow.database == "sqlite" else _ORDERS
    unlucky = [each for each in orders if each.endswith("b")]
    (stage.deployment.folder / _FILE).write_text("\n".join(orders), encoding="utf-8")
    stage.type("publish", FRAGILE_WORKFLOW, "--file", _FILE, "--ids-per-run", "1")
    _wait_for_runs(stage, len(orders))
    failed = stage.type("runs", FRAGILE_WORKFLOW, "--state", "failed", "--ids").split()
    stage.screen.claim(
        f"A bug in the DAG failed {len(unlucky)} of {len(orders)} runs: these are their records",
        holds=sorted(failed) == sorted(unlucky),
    )

    stage.screen.show("The DAG is fixed")
    replay = ("replay", FRAGILE_WORKFLOW, "--failed", "--as", "letters-fixed", "--yes")
    with stage.airflow.fragile_dags_fixed():
        stage.type(*replay)
        _wait_for_runs(stage, len(orders) + len(unlucky))
    stage.type(*replay)
    stage.deployment.workflow(FRAGILE_WORKFLOW).queue.wait_until_drained()
    ran = Counter(run["conf"]["record_ids"][0] for run in stage.airflow.runs(FRAGILE_DAG_ID))
    stage.screen.claim(
        "Each failed record ran once more, though the command was given twice",
        holds=ran == Counter(orders + unlucky),
    )
    missing = stage.type("reconcile", FRAGILE_WORKFLOW, "--file", _FILE, "--missing")
    stage.screen.claim("No record is missing", holds=not missing)


def _wait_for_runs(stage: Stage, count: int) -> None:
    with stage.screen.waiting("Waiting for Airflow to run the DAG"):
        stage.airflow.wait_for_endings(FRAGILE_DAG_ID, count)
