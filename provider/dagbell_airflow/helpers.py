"""Helpers for writing the DAGs that dagbell starts."""

from typing import Any

from dagbell_airflow.compat import Param, task


@task
def record_ids(**context: Any) -> list[str]:  # noqa: ANN401
    """A task that gives the run's IDs, for `.expand()`."""
    found = (context["dag_run"].conf or {}).get("record_ids", context["params"].get("record_ids"))
    if not isinstance(found, list):
        raise TypeError('The run has no IDs. Start it with {"record_ids": ["..."]} as its conf.')
    return found


def record_ids_params(pattern: str | None = None) -> dict[str, Param]:
    """A DAG's `params`. IDs that `pattern` refuses become dead letters, and not failed runs."""
    items = {"type": "string"} | ({"pattern": f"^(?:{pattern})$"} if pattern else {})
    return {"record_ids": Param([], type="array", items=items, title="Record IDs")}
