"""The shapes in which SqsSensor competes. Each is one or more DAGs of peers/peer_dags.py."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class SensorShape:
    dags: int
    tasks: int  # Side by side in each DAG.
    receives: int  # Of ten messages each, before a task ends.
    is_light: bool = False  # Whether it reads from light_aws.py instead of the emulator.
    is_lean: bool = True  # Whether it neither logs each receive nor stores whole messages.

    @property
    def dag_ids(self) -> list[str]:
        name = "_".join(map(str, ("sensor", *astuple(self))))
        return [f"{name}_{number}" for number in range(self.dags)]

    def __str__(self) -> str:
        if not self.is_lean:
            return "as Airflow ships it"
        share = f"of {self.receives * 10:,}"
        if self.dags > 1:
            return f"{self.dags} DAGs {share}"
        return f"{self.tasks} tasks {share}" if self.tasks > 1 else f"1 task {share}"


# Each takes its contest's whole backlog in one go, which spares it the start of further tasks.
SHAPES_ON_SHARED_CORES = (
    SensorShape(1, 1, 1000),
    SensorShape(1, 2, 500),
    SensorShape(1, 4, 250),
    SensorShape(4, 1, 250),
)
SHAPES_ON_ONE_CORE = (
    SensorShape(1, 1, 4000, is_light=True),
    SensorShape(1, 2, 2000, is_light=True),
    SensorShape(1, 4, 1000, is_light=True),
    SensorShape(1, 1, 4000, is_light=True, is_lean=False),
)
