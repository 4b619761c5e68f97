"""A run as the function reports it to the CLI."""

from dataclasses import dataclass
from typing import Literal

State = Literal["queued", "running", "success", "failed"]

ENDED: tuple[State, ...] = ("success", "failed")


@dataclass(frozen=True, slots=True)
class ListedRun:
    id: str
    state: State
    time: float | None  # When it ended, when it started if it is running, or else when it is due.
    record_ids: list[str]

    def as_json(self) -> dict[str, object]:
        """`dataclasses.asdict` would copy each record ID, which is slow."""
        return {
            "id": self.id,
            "state": self.state,
            "time": self.time,
            "record_ids": self.record_ids,
        }
