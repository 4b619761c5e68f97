"""What differs between Airflow 3 and Airflow 2."""

from typing import Any

from airflow import __version__

IS_AIRFLOW_2 = __version__.startswith("2.")

if IS_AIRFLOW_2:
    from airflow.decorators import task
    from airflow.models.param import Param
    from airflow.sensors.base import BaseSensorOperator, PokeReturnValue
else:
    from airflow.sdk import BaseSensorOperator, Param, PokeReturnValue, task

try:
    from airflow.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException
except ImportError:  # Airflow 2 and early Airflow 3 keep them here.
    from airflow.exceptions import AirflowSensorTimeout, AirflowSkipException

__all__ = [
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "BaseSensorOperator",
    "Param",
    "PokeReturnValue",
    "is_success_stored",
    "task",
]


def is_success_stored(task_instance: Any) -> bool:  # noqa: ANN401
    """Whether Airflow has stored the task's success. Its success callback can fire without that."""
    if IS_AIRFLOW_2:  # Airflow 2 runs callbacks before it stores the state, so store it now.
        task_instance.save_to_db(ti=task_instance)
        return True
    # Airflow 3 reports the state first, but runs callbacks even if the report was lost or refused.
    return bool(
        task_instance.get_ti_count(
            dag_id=task_instance.dag_id,
            run_ids=[task_instance.run_id],
            task_ids=[task_instance.task_id],
            map_index=task_instance.map_index,
            states=["success"],
        )
    )
