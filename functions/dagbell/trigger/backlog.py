"""Keeps Airflow's queue of runs short, without asking it before every run."""

import math
from collections.abc import Callable

from dagbell.airflow.client import Airflow
from dagbell.contract.metrics import Metric
from dagbell.contract.settings import TriggerSettings
from dagbell.trigger.telemetry import Telemetry

_SECONDS_TO_TRUST_ROOM = 10
_SECONDS_TO_TRUST_FULL = 2
_SECONDS_TO_TRUST_UNKNOWN = 60


class Backlog:
    def __init__(
        self,
        airflow: Airflow,
        settings: TriggerSettings,
        telemetry: Telemetry,
        clock: Callable[[], float],
    ) -> None:
        self._airflow = airflow
        self._settings = settings
        self._telemetry = telemetry
        self._clock = clock
        self._is_full = False
        self._trusted_until = -math.inf
        self._runs_before_next_look = math.inf

    def is_full(self) -> bool:
        if self._clock() >= self._trusted_until or self._runs_before_next_look <= 0:
            self._look()
        return self._is_full

    def note_new_run(self) -> None:
        self._runs_before_next_look -= 1

    def _look(self) -> None:
        runs = self._airflow.queued_runs()
        queued = runs and runs.count
        self._is_full = queued is not None and queued >= self._settings.max_queued_runs
        self._runs_before_next_look = math.inf
        if queued is None:
            seconds = _SECONDS_TO_TRUST_UNKNOWN
            dag_id = self._settings.dag_id
            self._telemetry.warn(
                "backlog_unknown",
                f"max_queued_runs needs can_read on DAG:{dag_id} and DAG Run:{dag_id}.",
            )
        else:
            seconds = _SECONDS_TO_TRUST_FULL if self._is_full else _SECONDS_TO_TRUST_ROOM
            self._telemetry.sample(Metric.QUEUED_RUNS, queued)
            # Concurrent invocations add runs too, so use only a share of the free places before
            # counting again.
            if not self._is_full:
                room = self._settings.max_queued_runs - queued
                self._runs_before_next_look = room / self._settings.max_concurrency
        self._trusted_until = self._clock() + seconds
