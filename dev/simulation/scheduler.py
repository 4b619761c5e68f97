"""A simulated clock for several threads. Only one runs at a time, so a seed gives one outcome."""

import heapq
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

_Jobs = list[Callable[[], object]]


class Killed(BaseException):
    """It is not an Exception, because a function must get no chance to handle it."""


class _Ended(BaseException):
    """Unwinds a thread that was still asleep when the simulation ended."""


class _Local(threading.local):
    killed_at = math.inf


class Scheduler:
    def __init__(self, start: float = 0) -> None:
        self.now = start
        self.errors: list[Exception] = []  # What the threads raised.
        # Each has a time, a number that keeps ties in order, and a thread's lock or an action.
        self._agenda: list[tuple[float, int, threading.Lock | Callable[[], object]]] = []
        self._numbers = count()
        self._threads: set[threading.Thread] = set()
        self._spare: list[tuple[threading.Lock, _Jobs]] = []
        self._local = _Local()
        self._has_ended = False

    def clock(self) -> float:
        return self.now

    @property
    def owns_this_thread(self) -> bool:
        return threading.current_thread() in self._threads

    def sleep(self, seconds: float) -> None:
        if self._has_ended:
            raise _Ended
        until = max(min(self.now + seconds, self._local.killed_at), self.now)
        self._book(until, turn := _closed_lock())
        self._wake_next()
        turn.acquire()
        if self._has_ended:
            raise _Ended
        if until >= self._local.killed_at:
            raise Killed

    @contextmanager
    def killing_after(self, seconds: float) -> Iterator[None]:
        """No sleep of this thread outlasts that time."""
        self._local.killed_at = self.now + seconds
        try:
            yield
        finally:
            self._local.killed_at = math.inf

    def call_later(self, seconds: float, action: Callable[[], object]) -> None:
        """The action gets no thread of its own, so it must not sleep."""
        self._book(self.now + seconds, action)

    def start(self, work: Callable[[], object], *, after: float = 0) -> None:
        if self._spare:
            turn, jobs = self._spare.pop()
        else:
            turn, jobs = _closed_lock(), []
            self._threads.add(thread := threading.Thread(target=self._serve, args=(turn, jobs)))
            thread.daemon = True
            thread.start()
        jobs.append(work)
        self._book(self.now + after, turn)

    def end(self) -> None:
        self._has_ended = True
        for turn in [each[2] for each in self._agenda] + [each[0] for each in self._spare]:
            if not callable(turn):
                turn.release()
        for thread in self._threads:
            thread.join()
        if self.errors:
            raise self.errors[0]

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (end raises it again)
            self.errors.append(error)

    def _serve(self, turn: threading.Lock, jobs: _Jobs) -> None:
        """A thread is kept for later work, as going from one thread to another is slow."""
        while turn.acquire() and not self._has_ended:
            with suppress(_Ended), self._keeping_errors():
                jobs.pop()()
            if self._has_ended:
                return
            self._spare.append((turn, jobs))
            self._wake_next()

    def _book(self, at: float, turn: "threading.Lock | Callable[[], object]") -> None:
        heapq.heappush(self._agenda, (at, next(self._numbers), turn))

    def _wake_next(self) -> None:
        while True:
            self.now, _, turn = heapq.heappop(self._agenda)
            if not callable(turn):
                turn.release()
                return
            with self._keeping_errors():
                turn()


def _closed_lock() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock
