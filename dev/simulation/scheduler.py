"""A simulated clock for several threads. Only one runs at a time, so a seed gives one outcome."""

import heapq
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count


class _Ended(BaseException):
    """Unwinds a thread that was still asleep when the simulation ended."""


class Scheduler:
    def __init__(self) -> None:
        self.now = 0.0
        self._sleepers: list[tuple[float, int, threading.Semaphore]] = []
        self._numbers = count()
        self._threads: list[threading.Thread] = []
        self._errors: list[Exception] = []
        self._has_ended = False

    def clock(self) -> float:
        return self.now

    def sleep(self, seconds: float) -> None:
        turn = self._book_turn(seconds)
        self._wake_next()
        turn.acquire()
        if self._has_ended:
            raise _Ended

    def start(self, work: Callable[[], object], *, after: float = 0) -> None:
        turn = self._book_turn(after)

        def run() -> None:
            turn.acquire()
            try:
                with suppress(_Ended):
                    if not self._has_ended:
                        work()
            except Exception as error:  # noqa: BLE001 (end raises it again)
                self._errors.append(error)
            if not self._has_ended:
                self._wake_next()

        self._threads.append(thread := threading.Thread(target=run, daemon=True))
        thread.start()

    def end(self) -> None:
        self._has_ended = True
        for _, _, turn in self._sleepers:
            turn.release()
        for thread in self._threads:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def _book_turn(self, seconds: float) -> threading.Semaphore:
        turn = threading.Semaphore(0)
        heapq.heappush(self._sleepers, (self.now + seconds, next(self._numbers), turn))
        return turn

    def _wake_next(self) -> None:
        self.now, _, turn = heapq.heappop(self._sleepers)
        turn.release()
