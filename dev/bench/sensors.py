"""The shapes in which SqsSensor competes. Each is one or more DAGs of peers/peer_dags.py."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SensorShape:
    dags: int
    tasks: int  # Side by side in each DAG.
    receives: int  # Of ten messages each, before a task ends.

    @property
    def dag_ids(self) -> list[str]:
        return [f"sensor_{self.dags}_{self.tasks}_{self.receives}_{n}" for n in range(self.dags)]

    def __str__(self) -> str:
        share = f"of {self.receives * 10:,}"
        if self.dags > 1:
            return f"{self.dags} DAGs {share}"
        return f"{self.tasks} tasks {share}" if self.tasks > 1 else f"1 task {share}"


# Those that take the benchmark's whole backlog in one go are tuned to it, and the others are not.
SENSOR_SHAPES = (
    SensorShape(1, 1, 100),
    SensorShape(1, 4, 100),
    SensorShape(4, 1, 100),
    SensorShape(1, 1, 1000),
    SensorShape(1, 2, 500),
    SensorShape(1, 4, 250),
    SensorShape(4, 1, 250),
)
