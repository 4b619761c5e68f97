"""Reads Airflow's paged listings within a scope, and keeps count of whatever could not be read."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

import typer

from dagbell.core.errors import ConfigError
from dagbell_cli.airflow.api import Api, Json, TooLargeError, UnavailableError, path_of
from dagbell_cli.common.output import progress_bar

Dags = Annotated[list[str] | None, typer.Option(help="Only this DAG. Repeat it for several.")]

_MAX_PAGE_SIZE = 100  # Airflow's default maximum.
# After this many single entries in a row have failed, the fault is Airflow's and not theirs.
_MAX_SKIPS = 10


@dataclass(frozen=True)
class Scope:
    """The part of Airflow that a command was asked to read."""

    dag_ids: Sequence[str] = ()  # Empty for all DAGs.
    since: float | None = None  # In seconds since 1970.

    @property
    def dags_in_paths(self) -> Sequence[str]:
        """How the API's paths name the DAGs."""
        return self.dag_ids or ["~"]

    def has_dag(self, dag_id: str | None) -> bool:
        return not self.dag_ids or dag_id in self.dag_ids

    def has_time(self, time: str | None) -> bool:
        """No time, as for a run that has not ended, counts as now."""
        return not (self.since and time) or datetime.fromisoformat(time).timestamp() >= self.since


@dataclass
class Gaps:
    """How many entries went unread, for each reason."""

    counts: Counter[str] = field(default_factory=Counter)
    _uncounted: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.counts)

    def __str__(self) -> str:
        return " ".join(
            why if why in self._uncounted else f"{count:,} unread: {why}"
            for why, count in self.counts.items()
        )

    @property
    def total(self) -> int | None:
        """How many entries went unread, or None if Airflow did not tell."""
        return None if self._uncounted else self.counts.total()

    def note(self, why: object, count: int = 0) -> None:
        """A count of zero means that the number is unknown."""
        self.counts[str(why)] += count
        if not count:
            self._uncounted.add(str(why))

    @contextmanager
    def noting(self, count: int = 0) -> Iterator[None]:
        """If Airflow cannot give what the block asks for, note that and go on after the block."""
        try:
            yield
        except UnavailableError as error:
            self.note(error, count)


def unread_in(gaps: Mapping[str, Gaps]) -> Json:
    """The keys of a report that say, for each place, why and how much went unread."""
    return {
        "unread": {place: str(each) for place, each in gaps.items() if each},
        "unread_counts": {place: each.total for place, each in gaps.items() if each},
    }


@dataclass(frozen=True)
class Reader:
    api: Api
    gaps: Gaps = field(default_factory=Gaps)
    scope: Scope = field(default_factory=Scope)

    def items(self, description: str, path: str, key: str, **query: object) -> Iterator[Json]:
        """Like `quiet_items`, with a progress bar."""
        with progress_bar(description) as advance:
            yield from self.quiet_items(path, key, query, advance)

    def quiet_items(
        self,
        path: str,
        key: str,
        query: Json | None = None,
        advance: Callable[[int, int], None] = lambda *_: None,
    ) -> Iterator[Json]:
        """Yield the items that can be read, and count the others in `gaps`."""
        size, offset, total, skips = _MAX_PAGE_SIZE, 0, 0, 0
        while not total or offset < total:  # The first page that can be read gives the total.
            try:
                page, new_total = self._page(path, key, limit=size, offset=offset, **query or {})
            except UnavailableError as error:
                if not isinstance(error, TooLargeError) or skips == _MAX_SKIPS:
                    self.gaps.note(error, max(total - offset, 0))
                    return
                if size == 1:
                    self.gaps.note(error, 1)
                    offset, skips = offset + 1, skips + 1
                size = max(size // 2, 1)
                continue
            deleted, total = total - new_total, new_total
            if deleted > 0:  # Unread items have moved up into the pages that were read.
                offset = max(offset - deleted, 0)
                continue
            if not page:
                if offset < total:
                    self.gaps.note("Airflow listed fewer than it counted.", total - offset)
                return
            for done, item in enumerate(page, offset):
                advance(done, total)
                yield item
            offset, skips = offset + len(page), 0
            total = total or offset
            size = min(size + 1, _MAX_PAGE_SIZE)

    def _page(self, path: str, key: str, **query: object) -> tuple[list[Json], int]:
        page = self.api.call("GET", path, **query)
        if page is None or key not in page:
            raise UnavailableError("This Airflow does not offer it through its API.")
        return page[key], page["total_entries"]


def require_dags(reader: Reader) -> None:
    """Airflow lists nothing, and gives no error, for a DAG that is hidden or misspelt."""
    if not reader.scope.dag_ids:
        with reader.gaps.noting():
            reader.api.require_every_dag()
    for dag_id in reader.scope.dag_ids:
        with reader.gaps.noting(1):
            if "dag_id" not in (reader.api.call("GET", path_of("dags", dag_id)) or {}):
                raise ConfigError(f"Airflow has no DAG named {dag_id!r}. Check --dag.")


def runs(reader: Reader, description: str) -> Iterator[Json]:
    for dag_id in reader.scope.dags_in_paths:
        path = path_of("dags", dag_id, "dagRuns")
        for run in reader.items(description, path, "dag_runs", order_by="id"):
            if reader.scope.has_time(run.get("end_date")):
                yield run


def tasks(reader: Reader, description: str) -> Iterator[tuple[str, Json]]:
    """Each task instance, after its path in the API.

    They are listed run by run, as no order of all task instances holds still while tasks run.
    """
    for run in runs(reader, description):
        if "/" in run["dag_run_id"]:
            reader.gaps.note("Airflow's API cannot reach the tasks of a run whose ID has a slash.")
            continue
        path = path_of("dags", run["dag_id"], "dagRuns", run["dag_run_id"], "taskInstances")
        listed = list(reader.quiet_items(path, "task_instances"))
        distinct = {(task["task_id"], *address_of(task).items()): task for task in listed}
        if displaced := len(listed) - len(distinct):  # Each repeat took another's place.
            reader.gaps.note("A run's tasks changed while they were listed. Scan again.", displaced)
        for task in distinct.values():
            if reader.scope.has_time(task["end_date"]):
                yield path + path_of(task["task_id"]), task


def address_of(item: Json) -> Json:
    """The query that tells an instance of a task, or its XCom, from those of the task's others."""
    # Airflow 3.4 puts the instances of loops and of mapped tasks in regions.
    names = ("region_id", "region_index") if item.get("region_id") else ("map_index",)
    return {name: item[name] for name in names}
