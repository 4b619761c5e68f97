"""Airflow's scheduler. It executes a DAG's runs over time, and again when one is cleared."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from fakes.aws import Json
from fakes.dag import Dag
from simulation.scheduler import Scheduler

_SECONDS_TO_START = 1
_SECONDS_BETWEEN_LOOKS_AT_A_PAUSE = 30


@dataclass(kw_only=True, slots=True, eq=False)
class Execution:
    run_id: str
    conf: Json
    date: str | None
    is_rerun: bool
    cause: str
    asked_at: float  # A request can be held up on its way.
    queued_at: float
    began: float = math.inf
    ended: float = math.inf
    is_cut_short: bool = False  # Its run was cleared before it had ended.

    @property
    def record_ids(self) -> list[str]:
        return list(self.conf.get("record_ids", ()))


class Executor:
    """`seconds_to_run` and `fails` take a run's record IDs."""

    def __init__(self, dag: Dag, scheduler: Scheduler) -> None:
        self.executions: list[Execution] = []
        self.live: dict[str, Execution] = {}  # Those that are queued or running, by their runs.
        self.max_active_runs = math.inf
        self.seconds_to_run: Callable[[Sequence[str]], float] = lambda _: 1
        self.fails: Callable[[Sequence[str]], bool] = lambda _: False
        self._dag = dag
        self._scheduler = scheduler
        self._queued: deque[Execution] = deque()
        self._seen: set[str] = set()
        self._active = 0
        self._has_planned_a_look = False
        self._cause: tuple[str, float] | None = None
        dag.on_queued = self._queue

    @contextmanager
    def caused_by(self, cause: str, asked_at: float) -> Iterator[None]:
        self._cause = cause, asked_at
        try:
            yield
        finally:
            self._cause = None

    def _queue(self, run: Json) -> None:
        now, run_id = self._scheduler.now, run["dag_run_id"]
        if last := self.live.get(run_id):
            last.is_cut_short = True
            self._finish(last)
        cause, asked_at = self._cause or ("", now)
        self.live[run_id] = execution = Execution(
            run_id=run_id,
            conf=run["conf"],
            date=run["logical_date"],
            is_rerun=run_id in self._seen,
            cause=cause,
            asked_at=asked_at,
            queued_at=now,
        )
        self._seen.add(run_id)
        self.executions.append(execution)
        self._queued.append(execution)
        self._look_after(_SECONDS_TO_START)

    def _look_after(self, seconds: float) -> None:
        def look() -> None:
            self._has_planned_a_look = False
            self._start_some()

        if not self._has_planned_a_look:
            self._has_planned_a_look = True
            self._scheduler.call_later(seconds, look)

    def _start_some(self) -> None:
        if self._dag.paused:
            self._look_after(_SECONDS_BETWEEN_LOOKS_AT_A_PAUSE)
            return
        while self._queued and self._active < self.max_active_runs:
            if not (execution := self._queued.popleft()).is_cut_short:
                self._active += 1
                execution.began = self._scheduler.now
                self._dag.set_state(execution.run_id, "running")
                seconds = self.seconds_to_run(execution.record_ids)
                self._scheduler.call_later(seconds, partial(self._end, execution))

    def _end(self, execution: Execution) -> None:
        if not execution.is_cut_short:
            self._finish(execution)
            state = "failed" if self.fails(execution.record_ids) else "success"
            self._dag.set_state(execution.run_id, state)
            self._start_some()

    def _finish(self, execution: Execution) -> None:
        execution.ended = self._scheduler.now
        self._active -= execution.began < math.inf
        del self.live[execution.run_id]
