"""Lists, reads and deletes XCom entries, and recognises those that hold an SQS message."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dagbell_cli.airflow.api import Api, Json, UnavailableError, path_of
from dagbell_cli.airflow.listings import Reader, address_of, runs

_MAX_DEPTH = 10
_FIRST_WITH_STRINGIFY = "2.10"


def entries(reader: Reader) -> Iterator[Json]:
    """Every XCom entry, without its value. Airflow returns values only one at a time."""
    if not reader.api.is_airflow_2:
        for dag_id in reader.scope.dags_in_paths:
            path = path_of("dags", dag_id, "dagRuns", "~", "taskInstances", "~", "xcomEntries")
            yield from reader.items("XCom", path, "xcom_entries")
        return
    # Airflow 2 does not say which run an entry belongs to.
    for run in runs(reader, "XCom, by run"):
        path = path_of("dags", run["dag_id"], "dagRuns", run["dag_run_id"])
        for entry in reader.quiet_items(f"{path}/taskInstances/~/xcomEntries", "xcom_entries"):
            yield entry | {"run_id": run["dag_run_id"]}


def value_of(api: Api, entry: Json) -> Any:  # noqa: ANN401
    """The entry's value, or None if it was deleted after it was listed."""
    # Older versions refuse this option, and give every value as the text that Python prints for it.
    is_printed = api.session.is_older_than(_FIRST_WITH_STRINGIFY)
    options = {} if is_printed else {"stringify": "false"}
    found = api.call("GET", _path(entry), **address_of(entry), **options)
    if found is None:
        _require_gone(api, entry)
        return None
    if "value" not in found:
        raise UnavailableError("Airflow's answer had no value.")
    if is_printed:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(found["value"])
    return found["value"]


def delete(api: Api, entry: Json) -> bool:
    """False if the entry had gone already."""
    if api.call("DELETE", _path(entry), **address_of(entry)) is not None:
        return True
    _require_gone(api, entry)
    return False


def _require_gone(api: Api, entry: Json) -> None:
    """Check a 404 against the listing, as Airflow also gives one for a path it cannot route."""
    listed = api.call("GET", _listing_path(entry), xcom_key=entry["key"], **address_of(entry))
    if listed is None or listed.get("total_entries") != 0:
        raise UnavailableError(
            "Airflow lists the entry but cannot find it, as when a key or run ID has a slash."
        )


def is_payload(value: object, depth: int = 0) -> bool:
    """Whether it holds a received SQS message, at any depth or encoding."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        keys = {str(key).lower() for key in value}
        if "body" in keys and keys & {"receipthandle", "md5ofbody"}:
            return True
        value = list(value.values())
    return (
        isinstance(value, list)
        and depth < _MAX_DEPTH
        and any(is_payload(each, depth + 1) for each in value)
    )


def _listing_path(entry: Json) -> str:
    run = ("dags", entry["dag_id"], "dagRuns", entry["run_id"])
    return path_of(*run, "taskInstances", entry["task_id"], "xcomEntries")


def _path(entry: Json) -> str:
    return _listing_path(entry) + path_of(entry["key"])
