"""The passing of time, and the time that is left in an invocation."""

from collections.abc import Callable
from typing import NamedTuple


class Timing(NamedTuple):
    """Tests and simulations give their own."""

    clock: Callable[[], float]
    sleep: Callable[[float], None]
    jitter: Callable[[], float]


class Deadline:
    """Shared by adapters that outlive an invocation. The handler resets it for each invocation."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._end = clock()

    def set(self, seconds_from_now: float) -> None:
        self._end = self._clock() + seconds_from_now

    @property
    def seconds_left(self) -> float:
        return self._end - self._clock()
