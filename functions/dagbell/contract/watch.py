"""What a workflow's schedule tells its function."""

from dataclasses import dataclass

WATCH = "watch"


@dataclass(frozen=True, slots=True)
class WatchEvent:
    dagbell: str = WATCH
    alarm_after_minutes: int = 30
    # The workflow's place among those of its stack. Without one, the watch logs in at once.
    turn: int | None = None
