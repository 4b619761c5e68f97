"""Watches for a paused DAG, whose runs Airflow accepts and never executes."""

import math
from collections.abc import Callable

from dagbell.airflow.client import Airflow
from dagbell.contract.metrics import Metric
from dagbell.core.deferrals import DeferError
from dagbell.trigger.telemetry import Telemetry

_SECONDS_BETWEEN_LOOKS = 60


class PauseWatch:
    def __init__(self, airflow: Airflow, telemetry: Telemetry, clock: Callable[[], float]) -> None:
        self._airflow = airflow
        self._telemetry = telemetry
        self._clock = clock
        self._looked_at = -math.inf

    def look(self) -> None:
        if self._clock() - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return
        try:
            dag = self._airflow.dag()
        except DeferError:
            return  # The next batch checks again, and its messages report any lasting failure.
        self._looked_at = self._clock()
        if dag is None:
            self._telemetry.warn(
                "pause_unknown",
                f"For the paused-DAG alarm, grant can_read on DAG:{self._airflow.dag_id}.",
            )
            return
        self._telemetry.sample(Metric.DAG_PAUSED, bool(dag["is_paused"]))
        if dag["is_paused"]:
            self._telemetry.warn("dag_paused", "Runs stay queued until the DAG is unpaused.")
