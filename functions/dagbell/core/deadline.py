"""The time left in an invocation."""

from collections.abc import Callable


class Deadline:
    """Adapters outlive an invocation, so they share one of these, set anew for each."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._end = clock()

    def set(self, seconds_from_now: float) -> None:
        self._end = self._clock() + seconds_from_now

    @property
    def seconds_left(self) -> float:
        return self._end - self._clock()
