"""What a workflow's function says about its windows when the CLI asks."""

from dataclasses import dataclass
from typing import Any

NO_WINDOWS: dict[str, Any] = {"answer": {"windows": [], "start": None}}


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedWindow:
    """A window that has yet to become a run or a dead letter."""

    name: str  # It is also the ID that its run will have.
    key: str
    state: str  # Open, closed or refused.
    record_ids: list[str]
    missing: list[str]
    closes_at: float
    is_behind_another: bool  # With one_at_a_time, the key's last run has to end first.
