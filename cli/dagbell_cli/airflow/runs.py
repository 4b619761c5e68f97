"""Lists the runs in a reader's scope, and their tasks."""

from collections.abc import Iterator

from dagbell_cli.airflow.api import Json, path_of
from dagbell_cli.airflow.listings import Reader


def runs(reader: Reader, description: str) -> Iterator[Json]:
    for dag_id in reader.scope.dags_in_paths:
        path = path_of("dags", dag_id, "dagRuns")
        for run in reader.items(description, path, "dag_runs", order_by="id"):
            if reader.scope.has_time(run.get("end_date")):
                yield run


def tasks(reader: Reader, description: str) -> Iterator[tuple[str, Json]]:
    """Each task instance, after its path in the API.

    They are listed run by run, as no order of all task instances holds still while tasks run.
    """
    for run in runs(reader, description):
        if "/" in run["dag_run_id"]:
            reader.gaps.note("Airflow's API cannot reach the tasks of a run whose ID has a slash.")
            continue
        path = path_of("dags", run["dag_id"], "dagRuns", run["dag_run_id"], "taskInstances")
        listed = list(reader.quiet_items(path, "task_instances"))
        distinct = {(task["task_id"], task["map_index"]): task for task in listed}
        if displaced := len(listed) - len(distinct):  # Each repeat took another's place.
            reader.gaps.note("A run's tasks changed while they were listed. Scan again.", displaced)
        for task in distinct.values():
            if reader.scope.has_time(task["end_date"]):
                yield path + path_of(task["task_id"]), task
