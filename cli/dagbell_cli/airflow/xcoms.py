"""Lists, reads and deletes XCom entries, and recognises those that hold an SQS message."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dagbell_cli.airflow.api import Api, Json, UnavailableError, path_of

_MAX_DEPTH = 10


def entries(api: Api) -> Iterator[Json]:
    """Every XCom entry, without its value. Airflow returns values only one at a time."""
    if not api.is_airflow_2:
        yield from api.items(
            "XCom", "/dags/~/dagRuns/~/taskInstances/~/xcomEntries", "xcom_entries"
        )
        return
    # Airflow 2 does not say which run an entry belongs to.
    for run in api.items("XCom, by run", "/dags/~/dagRuns", "dag_runs", order_by="id"):
        path = path_of("dags", run["dag_id"], "dagRuns", run["dag_run_id"])
        for page, _, _ in api.pages(f"{path}/taskInstances/~/xcomEntries", "xcom_entries"):
            yield from (entry | {"run_id": run["dag_run_id"]} for entry in page)


def value_of(api: Api, entry: Json) -> Any:  # noqa: ANN401
    """The entry's value, or None if it was deleted after it was listed."""
    found = api.call("GET", _path(entry), map_index=entry["map_index"], stringify="false")
    if found is not None and "value" not in found:
        raise UnavailableError("Airflow's answer had no value.")
    return found and found["value"]


def delete(api: Api, entry: Json) -> None:
    api.call("DELETE", _path(entry), map_index=entry["map_index"])


def is_payload(value: object, depth: int = 0) -> bool:
    """Whether it holds a received SQS message, at any depth or encoding."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        keys = {key.lower() for key in value}
        if "body" in keys and keys & {"receipthandle", "md5ofbody"}:
            return True
        value = list(value.values())
    return (
        isinstance(value, list)
        and depth < _MAX_DEPTH
        and any(is_payload(each, depth + 1) for each in value)
    )


def _path(entry: Json) -> str:
    run = ("dags", entry["dag_id"], "dagRuns", entry["run_id"])
    return path_of(*run, "taskInstances", entry["task_id"], "xcomEntries", entry["key"])
