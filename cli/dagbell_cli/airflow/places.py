"""The places in Airflow's database where a message can end up, and how to read each."""

from collections.abc import Callable, Iterator

from dagbell_cli.airflow import xcoms
from dagbell_cli.airflow.api import Api, path_of
from dagbell_cli.airflow.listings import Reader, address_of, runs, tasks

Stored = Iterator[tuple[str | None, object]]  # Each value, with its DAG.

_FIRST_WITH_STATE_STORES = "3.3"


def places_of(api: Api) -> dict[str, Callable[[Reader], Stored]]:
    places: dict[str, Callable[[Reader], Stored]] = {
        "XCom": _xcom,
        "run conf": _run_conf,
        "asset events": _asset_events,
        "audit log": _audit_log,
    }
    if api.is_airflow_2 or api.session.is_older_than(_FIRST_WITH_STATE_STORES):
        return places
    return places | {"task state": _task_state, "asset state": _asset_state}


def _xcom(reader: Reader) -> Stored:
    for entry in xcoms.entries(reader):
        if reader.scope.has_time(entry["timestamp"]):
            with reader.gaps.noting(1):
                yield entry["dag_id"], xcoms.value_of(reader.api, entry)


def _run_conf(reader: Reader) -> Stored:
    return ((run["dag_id"], run["conf"]) for run in runs(reader, "Runs"))


def _asset_events(reader: Reader) -> Stored:
    noun = "dataset" if reader.api.is_airflow_2 else "asset"
    for event in reader.items("Asset events", f"/{noun}s/events", f"{noun}_events"):
        if reader.scope.has_time(event["timestamp"]):
            started = (run["dag_id"] for run in event.get("created_dagruns", []))
            dag_ids = filter(None, [event["source_dag_id"], *started])
            yield next(filter(reader.scope.has_dag, dag_ids), None), event["extra"]


def _audit_log(reader: Reader) -> Stored:
    for line in reader.items("Audit log", "/eventLogs", "event_logs"):
        if reader.scope.has_time(line["when"]):
            yield line["dag_id"], line["extra"]


def _task_state(reader: Reader) -> Stored:
    for path, task in tasks(reader, "Task state, by run"):
        for entry in reader.quiet_items(
            f"{path}/state-store", "task_state_store", address_of(task)
        ):
            if reader.scope.has_time(entry["updated_at"]):
                yield task["dag_id"], [entry["key"], entry["value"]]


def _asset_state(reader: Reader) -> Stored:
    for asset in reader.items("Asset state", "/assets", "assets", only_active="false"):
        path = path_of("assets", asset["id"], "state-store")
        for entry in reader.quiet_items(path, "asset_state_store"):
            if reader.scope.has_time(entry["updated_at"]):
                writer = entry["last_updated_by"] or {}
                yield writer.get("dag_id"), [entry["key"], entry["value"]]
