"""A DAG of the fake Airflow, and its runs. A run stays queued until somebody sets its state."""

import operator
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any

Json = dict[str, Any]

_BOUNDS = {"gte": operator.ge, "lte": operator.le}


@dataclass
class Dag:
    id_pattern: str = ".*"
    paused: bool = False
    runs: dict[str, Json] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)
    tasks: list[Json] = field(default_factory=list)
    params: dict[str, str] = field(default_factory=dict)  # Each is required, and has a pattern.
    dated_runs: dict[datetime, Json] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)
    # By run, when the tasks ended that a clear of one other task has left as they were.
    uncleared_since: dict[str, str] = field(default_factory=dict)
    clock: Callable[[], float] = time.time
    on_queued: Callable[[Json], object] = lambda _: None  # It takes a new or a cleared run.
    _executed: int = 0
    _queued: dict[str, Json] = field(default_factory=dict)  # So that a soak can count them quickly.

    @property
    def executed(self) -> int:
        """Raising this number makes that many of the runs, oldest first, successful."""
        return self._executed

    @executed.setter
    def executed(self, count: int) -> None:
        for run_id in islice(self.runs, self._executed, count):
            self.set_state(run_id, "success")
        self._executed = count

    def add_run(self, run_id: str, conf: Json, date: datetime | None = None) -> Json:
        now = self._now()
        run = self.runs[run_id] = {
            "dag_run_id": run_id,
            "conf": conf,
            "logical_date": date and date.isoformat(),
            "execution_date": (date or now).isoformat(),  # Airflow 2's logical date.
            "run_after": max(date or now, now).isoformat(),
        }
        if date:
            self.dated_runs[date] = run
        return self.set_state(run_id, "queued")

    def set_state(self, run_id: str, state: str) -> Json:
        run, now = self.runs[run_id], self._now().isoformat()
        if state == "queued":
            self.uncleared_since.pop(run_id, None)
            run |= {"queued_at": now, "start_date": None, "end_date": None}
            self._queued[run_id] = run
        else:
            self._queued.pop(run_id, None)
            run["start_date"] = run["start_date"] or now
            run["end_date"] = None if state == "running" else now
        run |= {"state": state, "updated_at": now}
        if state == "queued":
            self.on_queued(run)
        return run

    def clear_one_task(self, run_id: str) -> None:
        """The run itself changes just as if all of it had been cleared."""
        ended_at = self.uncleared_since.get(run_id) or self.runs[run_id]["end_date"]
        self.set_state(run_id, "queued")
        self.uncleared_since[run_id] = ended_at

    def select(self, query: Mapping[str, list[str]], *, nulls_match: bool) -> list[Json]:
        """The runs that a listing's filters choose, in its order.

        From Airflow 3.1, a run that has no start or end yet passes any lower bound on it.
        """
        states, pattern = query.get("state"), query.get("run_id_pattern", [""])[0]
        if states == ["queued"]:
            runs = [run for key, run in self._queued.items() if self.runs.get(key) is run]
        elif (date := _only_date_in(query)) and len(self.dated_runs) == len(self.runs):
            runs = [self.dated_runs[date]] if date in self.dated_runs else []
        else:
            runs = list(self.runs.values())
        runs = [run for run in runs if not states or run.get("state") in states]
        runs = [run for run in runs if pattern in run["dag_run_id"]]
        for name, (value, *_) in query.items():
            key, _, side = name.rpartition("_")
            if holds := _BOUNDS.get(side):
                bound = datetime.fromisoformat(value)
                if_null = nulls_match and side == "gte" and key in {"start_date", "end_date"}
                runs = [r for r in runs if (holds(_time(r[key]), bound) if r[key] else if_null)]
        order = query.get("order_by", ["id"])[0]
        if (key := order.lstrip("-")) != "id":
            runs.sort(key=lambda run: _time(run[key] or "9999-01-01T00:00Z"))
        return runs[::-1] if order.startswith("-") else runs

    def refused_param(self, conf: Json) -> str | None:
        if not all(re.search(self.id_pattern, each) for each in conf["record_ids"]):
            return "record_ids"
        fits = (
            (name, name in conf and re.search(pattern, str(conf[name])))
            for name, pattern in self.params.items()
        )
        return next((name for name, fit in fits if not fit), None)

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self.clock(), UTC)


def _only_date_in(query: Mapping[str, list[str]]) -> datetime | None:
    """A soak asks for the run of one date too often to search all runs for it."""
    first, last = (
        query.get(f"logical_date_{side}") or query.get(f"execution_date_{side}") for side in _BOUNDS
    )
    return _time(first[0]) if first and first == last else None


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)
