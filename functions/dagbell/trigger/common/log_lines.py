"""The log lines that say what became of a batch, and from which `dagbell trace` answers.

They hold IDs and our own reason codes. Lines about runs are always written. The others are
limited, because one message can list tens of thousands of events and come back hundreds of times.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from types import UnionType
from typing import NamedTuple

from dagbell.core.batching import batches
from dagbell.core.runs import json_size
from dagbell.reading.ids import loggable_event_id
from dagbell.trigger.common.outcomes import (
    Deferred,
    Duplicate,
    Gathered,
    Ignored,
    Noted,
    Outcome,
    Rejected,
    Started,
    Verdict,
)

_DELIVERED = Started | Duplicate | Gathered | Noted
_IDS_PER_ENTRY = 100  # Keeps a line of the longest IDs under CloudWatch's size limit.
_MAX_SKIPPED_LINES = 1000  # For each message.
_MAX_LINE_BYTES = 200_000
_BYTES_PER_ENTRY = 110
# The first deferral lists more, so that `trace` can find each ID of a large message.
_MAX_LINES_OF_FIRST_DEFERRAL = 5


class Line(NamedTuple):
    level: int
    what: str
    fields: dict[str, object]


class _Entry(NamedTuple):
    verdict: Verdict
    event_id: str
    record_ids: list[str]
    outcome: Outcome

    @property
    def ids(self) -> dict[str, object]:
        message_id = self.verdict.message.id
        is_from_sqs = self.event_id == message_id  # It then needs no screening, which takes time.
        return {
            "message_id": message_id,
            "event_id": message_id if is_from_sqs else loggable_event_id(self.event_id),
            "record_ids": self.record_ids,
        }

    @property
    def fields(self) -> dict[str, object]:
        return self.ids | {"receive_count": self.verdict.message.receive_count}

    @property
    def size(self) -> int:
        event_id_bytes = min(len(self.event_id), 256)  # A longer one is logged as a hash.
        return _BYTES_PER_ENTRY + event_id_bytes + sum(map(json_size, self.record_ids))


def lines_about(
    verdicts: Sequence[Verdict], dag_id: str, run_url: Callable[[str], str]
) -> Iterator[Line]:
    yield from _delivered_lines(verdicts, run_url)
    waiting = defaultdict(list)
    for verdict in verdicts:
        yield from islice(_skipped_lines(verdict, dag_id), _MAX_SKIPPED_LINES)
        if isinstance(verdict.failure, Deferred):
            waiting[verdict.failure.reason, verdict.failure.detail].append(verdict)
    for (reason, detail), alike in waiting.items():
        about: dict[str, object] = {
            "reason": reason,
            "detail": detail,
            "advice": reason.advice_about(dag_id),
            "count": len(alike),
            "oldest_sent_at": round(min(each.message.sent_at for each in alike)),
        }
        for entries in _waiting_entries(alike):
            yield Line(
                logging.WARNING, "deferred", about | {"waiting": [e.fields for e in entries]}
            )


def _delivered_lines(verdicts: Sequence[Verdict], run_url: Callable[[str], str]) -> Iterator[Line]:
    """Events that went to the same place share a line, as one for each costs time and money."""
    together = defaultdict(list)
    for verdict in verdicts:
        for entry in _entries(verdict, _DELIVERED):
            together[_place_of(entry.outcome), verdict.message.receive_count].append(entry)
    for (_, receive_count), entries in together.items():
        what, about = _described(entries[0].outcome, run_url)
        about["receive_count"] = receive_count
        if all(entry.event_id == entries[0].event_id for entry in entries):
            yield from (Line(logging.INFO, what, entry.ids | about) for entry in entries)
            continue
        for some in batches(entries, max_size=_MAX_LINE_BYTES, size=lambda entry: entry.size):
            yield Line(logging.INFO, what, about | {"events": [entry.ids for entry in some]})


def _described(outcome: Outcome, run_url: Callable[[str], str]) -> tuple[str, dict[str, object]]:
    if isinstance(outcome, Started | Duplicate):
        what = "started" if isinstance(outcome, Started) else "duplicate"
        return what, {"run_id": outcome.run.id, "run_url": run_url(outcome.run.id)}
    if isinstance(outcome, Gathered):
        return "gathered", {"window": outcome.window, "is_repeat": outcome.is_repeat}
    return "noted", {}


def _skipped_lines(verdict: Verdict, dag_id: str) -> Iterator[Line]:
    failure = verdict.failure
    # The whole message's reason is logged, because an overdue deferral has become a rejection.
    if isinstance(failure, Rejected):
        advice = failure.reason.advice_about(dag_id)
        about = {"reason": failure.reason, "detail": failure.detail, "advice": advice}
        for entry in _entries(verdict, Deferred | Rejected):
            yield Line(logging.ERROR, "rejected", entry.fields | about)
    if not isinstance(failure, Deferred) or verdict.message.receive_count == 1:
        for entry in _entries(verdict, Ignored):
            if isinstance(entry.outcome, Ignored):
                yield Line(logging.INFO, "ignored", entry.fields | {"reason": entry.outcome.reason})


def _waiting_entries(verdicts: Sequence[Verdict]) -> Iterable[list[_Entry]]:
    """One line's worth of entries, or a few. Each message is named before any is listed in full."""
    each_own = [_entries(verdict, Deferred | Rejected) for verdict in verdicts]
    firsts = [entry for own in each_own for entry in islice(own, 1)]
    new = [own for own, v in zip(each_own, verdicts, strict=True) if v.message.receive_count == 1]
    entries = (entry for some in (firsts, *new) for entry in some)
    lines = batches(entries, max_size=_MAX_LINE_BYTES, size=lambda entry: entry.size)
    return islice(lines, _MAX_LINES_OF_FIRST_DEFERRAL if new else 1)


def _entries(verdict: Verdict, kinds: UnionType | type) -> Iterator[_Entry]:
    """The results of these kinds. Neighbours that differ only in their record IDs are joined."""
    chosen = (each for each in verdict.results if isinstance(each.outcome, kinds))
    for (event_id, *_), alike in groupby(chosen, lambda r: (r.event_id, _place_of(r.outcome))):
        results = list(alike)
        record_ids = (each for result in results for each in result.record_ids)
        pages = batches(record_ids, max_count=_IDS_PER_ENTRY)
        yield _Entry(verdict, event_id, next(pages, []), results[0].outcome)
        yield from (_Entry(verdict, event_id, page, results[0].outcome) for page in pages)


def _place_of(outcome: Outcome) -> object:
    if isinstance(outcome, Started | Duplicate):
        return type(outcome), outcome.run.id
    return outcome if isinstance(outcome, Ignored | Gathered) else None
