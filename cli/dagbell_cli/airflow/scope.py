"""The part of Airflow that a command was asked to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Scope:
    dag_ids: Sequence[str] = ()  # Empty for all DAGs.
    since: float | None = None  # In seconds since 1970.

    @property
    def dags_in_paths(self) -> Sequence[str]:
        """How the API's paths name the DAGs."""
        return self.dag_ids or ["~"]

    def has_dag(self, dag_id: str | None) -> bool:
        return not self.dag_ids or dag_id in self.dag_ids

    def has_time(self, time: str | None) -> bool:
        """No time, as for a run that has not ended, counts as now."""
        return not (self.since and time) or datetime.fromisoformat(time).timestamp() >= self.since
