"""Adds a batch's chunks to their keys' windows. The package's docstring has the protocol."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from dagbell.contract.metrics import Metric
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Reject
from dagbell.core.runs import RUN_ID_PREFIX, Run, digest, json_size
from dagbell.sqs.dead_letters import BYTES_OF_ATTRIBUTES
from dagbell.trigger.common.dynamodb import ITEMS_PER_REQUEST
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Gathered, Outcome, Rejected
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.chunks import MAX_STORED_BYTES, Chunk, Deliver, Outcomes
from dagbell.trigger.delivery.gathered.ledger import Addition, LastWindows, WindowLedger
from dagbell.trigger.delivery.gathered.wake_ups import WakeUp, send_wake_ups
from dagbell.trigger.delivery.gathered.window import (
    State,
    Window,
    closed_early,
    fitting,
    opened,
    with_ids,
)
from dagbell.trigger.delivery.reruns import Reruns
from dagbell.trigger.delivery.starter import RunStarter

_CHUNKS_AT_ONCE = ITEMS_PER_REQUEST
_KEYS_AT_ONCE = ITEMS_PER_REQUEST // 3  # Each may write its window, a page and its pointer.
_MAX_UNCLAIMED = 300  # A window carries no more of them. Nor are more checked before a write.
_FAILURES_THAT_ARE_AN_OUTAGE = 3
_LONGEST_PAUSE_SECONDS = 0.5
_FIRST_PAUSE_SECONDS = 0.02
_BYTES_THAT_ANY_QUEUE_TAKES = 16_000  # SQS allows a lower limit, which no workflow could live with.


def gathered_delivery(services: Services) -> Deliver:
    @cache
    def max_bytes() -> int:
        """A window's dead letter must fit the queue, and an existing one may take less."""
        url = services.settings.queue_url
        with services.queues.calling(url, Defer.WAKE_UP_UNSENT) as queue:
            found = queue.client.get_queue_attributes(
                QueueUrl=url, AttributeNames=["MaximumMessageSize"]
            )["Attributes"]
        return min(int(found["MaximumMessageSize"]) - BYTES_OF_ATTRIBUTES, MAX_STORED_BYTES)

    return lambda chunks, starter: Adder(services, starter, max_bytes).deliver(chunks)


class Adder:
    """Each batch needs a new instance."""

    def __init__(
        self, services: Services, starter: RunStarter, max_bytes: Callable[[], int]
    ) -> None:
        self._services = services
        self._settings = services.settings
        self._rules = services.settings.gathering
        self._timing = services.timing
        self._ledger = WindowLedger(services.table(services.settings.windows_table))
        self._airflow = starter.airflow
        self._max_bytes = max_bytes
        self._outcomes: dict[str, Outcome] = {}  # By the chunk's key.
        self._waiting: dict[str, list[Run]] = {}  # By the hash of the window's key.
        self._is_writing = False  # It stays set if the write fails, as that may still land.

    def deliver(self, chunks: Sequence[Chunk]) -> Outcomes:
        """It goes a few chunks at a time, so that an invocation of any length gets further."""
        by_key: dict[object, dict[str, Chunk]] = {}
        for chunk in chunks:
            by_key.setdefault(chunk.run.shape.window_key, {}).setdefault(chunk.key, chunk)
        in_order = (chunk for own in by_key.values() for chunk in own.values())
        failures: list[Deferred] = []
        for some in batches(in_order, max_count=_CHUNKS_AT_ONCE):
            try:
                self._gather(some)
            except Exception as error:  # noqa: BLE001 (what has been gathered must still be reported)
                failures.append(self._defer(some, Deferred.after(error)))
                if len(failures) >= _FAILURES_THAT_ARE_AN_OUTAGE:
                    break
        for chunk in chunks:
            outcome = self._outcomes.get(chunk.key) or replace(failures[-1], tried=False)
            if isinstance(outcome, Gathered):  # Another copy in this batch is a repeat.
                self._outcomes[chunk.key] = Gathered(outcome.window, is_repeat=True)
            yield chunk, outcome

    def _gather(self, chunks: Sequence[Chunk]) -> None:
        self._waiting = {}
        for chunk in chunks:
            self._waiting.setdefault(digest(chunk.run.shape.window_key), []).append(chunk.run)
        self._settle_letters_that_ran(chunks)
        pause = _FIRST_PAUSE_SECONDS
        while keys := self._keys_with_work():
            won = [self._add(some, found) for some, found in self._with_their_windows(keys)]
            if not all(won):  # Functions that keep colliding on one key drift apart.
                self._timing.sleep(pause * self._timing.jitter())
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _defer(self, chunks: Sequence[Chunk], why: Deferred) -> Deferred:
        """What a window may hold must not become a dead letter, so the windows are read again."""
        why, self._is_writing = replace(why, tried=why.tried and not self._is_writing), False
        try:
            self._settle_all_repeats()
        except DeferError:
            why = replace(why, tried=False)
        self._outcomes = dict.fromkeys((each.key for each in chunks), why) | self._outcomes
        return why

    def _settle_all_repeats(self) -> None:
        for keys, found in self._with_their_windows(self._keys_with_work()):
            self._settle_repeats(keys, found)

    def _with_their_windows(self, keys: Sequence[str]) -> Iterator[tuple[list[str], LastWindows]]:
        """As many keys as can share a write, each time with their last windows."""
        for many in batches(keys, max_count=_KEYS_AT_ONCE):
            found = self._ledger.last_windows(many)
            newest = Counter({key: len(last.newest) for key, (_, last) in found.items() if last})
            for some in batches(many, max_size=_MAX_UNCLAIMED, size=newest.__getitem__):
                yield some, {key: found[key] for key in some if key in found}

    def _settle_repeats(self, keys: Sequence[str], found: LastWindows) -> dict[str, str]:
        """Returns the window of each chunk that has no claim yet.

        The windows are read before the claims, or a chunk could slip between the two.
        """
        newest = {each: last.name for _, last in found.values() if last for each in last.newest}
        own = [chunk.id for key in keys for chunk in self._waiting[key]]
        claimed = self._ledger.claims([*own, *newest])
        for chunk in own:
            if window := claimed.get(chunk) or newest.get(chunk):
                self._outcomes[chunk] = Gathered(window, is_repeat=True)
        return {chunk: window for chunk, window in newest.items() if chunk not in claimed}

    def _settle_letters_that_ran(self, chunks: Sequence[Chunk]) -> None:
        """A window's dead letter may have a run, if Airflow's replies were lost to the end."""
        letters = [each for each in chunks if each.event_id.startswith(RUN_ID_PREFIX)]
        windows = self._ledger.heads(each.event_id for each in letters if each.message.is_redriven)
        if windows:
            self._settle_all_repeats()
        for letter in (each for each in letters if each.key not in self._outcomes):
            window = windows.get(letter.event_id)
            if window and window.run_id and (outcome := self._found_run(window.run_id, letter)):
                self._outcomes[letter.key] = outcome

    def _found_run(self, run_id: str, letter: Chunk) -> Outcome | None:
        run = replace(letter.run, id=run_id)
        try:
            if self._settings.shaping.if_date_taken == "rerun" and (date := run.shape.logical_date):
                reruns = Reruns(self._services, self._airflow)
                if outcome := reruns.resume(run, date, may_clear=False):
                    return outcome
            exists = self._airflow.has_run(run_id)
        except DeferError as error:
            return Deferred.after(error)
        if exists is None:
            return Deferred(Defer.CANNOT_VERIFY)
        return Duplicate(run) if exists else None

    def _keys_with_work(self) -> list[str]:
        """In one order for every function, but from a random start, so that they seldom meet."""
        unsettled = {
            key: [chunk for chunk in chunks if chunk.id not in self._outcomes]
            for key, chunks in self._waiting.items()
        }
        self._waiting = {key: chunks for key, chunks in unsettled.items() if chunks}
        keys = sorted(self._waiting)
        start = int(self._timing.jitter() * len(keys))
        return keys[start:] + keys[:start]

    def _add(self, keys: Sequence[str], found: LastWindows) -> bool:
        """Whether every key could be written."""
        unclaimed = self._settle_repeats(keys, found)
        before = {
            key: replace(last, newest=tuple(each for each in last.newest if each in unclaimed))
            for key, (_, last) in found.items()
            if last
        }
        held = {key for key, last in before.items() if _must_be_claimed_first(last)}
        pointers = {key: pointer for key, (pointer, _) in found.items()}
        plans = (self._plan(k, pointers.get(k), before.get(k)) for k in keys if k not in held)
        unwritten = {each.key_hash: each for each in plans if each}
        additions = list(unwritten.values())
        self._send_wake_ups(additions, before)
        self._is_writing = True
        for addition in map(unwritten.pop, self._ledger.add(additions)):
            self._outcomes |= dict.fromkeys(addition.chunks, Gathered(addition.window.name))
            unclaimed |= dict.fromkeys(addition.chunks, addition.window.name)
            if addition.opens:
                self._services.telemetry.sample(Metric.WINDOWS_OPENED, 1)
        self._is_writing = False
        try:
            self._ledger.claim(unclaimed)
        except DeferError as error:
            self._services.telemetry.warn("not_claimed", error.reason.advice, detail=error.detail)
            if held:
                raise
        return not (unwritten or held)

    def _plan(self, key_hash: str, pointer: str | None, last: Window | None) -> Addition | None:
        """The key's next write, if it needs one."""
        chunks = [each for each in self._waiting[key_hash] if each.id not in self._outcomes]
        if not chunks:
            return None
        now = self._timing.clock()
        is_open = last and last.state is State.OPEN
        window = last if last and is_open else self._open(key_hash, last, now)
        taken = chunks[: self._fitting(window, chunks)]
        if taken:
            record_ids = [each for chunk in taken for each in chunk.record_ids]
            window = with_ids(window, record_ids, self._rules, now)
            filled_at = max(window.filled_at, *(each.came_at or 0 for each in taken))
            window = replace(window, filled_at=filled_at)
        if not (taken or (window.may_close_early and window.record_ids)):
            surplus = (each.id for each in chunks if not self._fitting(window, [each]))
            self._outcomes |= dict.fromkeys(surplus, Rejected(Reject.WINDOW_FULL))
            return None
        held = len(window.record_ids) + len(window.missing)
        if len(taken) < len(chunks) or held >= self._settings.max_ids_per_run:
            window = closed_early(window, now) if window.may_close_early else window
            window = replace(window, was_full=int(bool(self._settings.shaping.logical_date)))
        added = [each.id for each in taken]
        return Addition(key_hash, pointer, replace(window, newest=(*window.newest, *added)), added)

    def _fitting(self, window: Window, chunks: Sequence[Run]) -> int:
        each_own = [each.record_ids for each in chunks]
        size = window.size + sum(json_size(each) for own in each_own for each in own)
        max_bytes = size if size <= _BYTES_THAT_ANY_QUEUE_TAKES else self._max_bytes()
        return fitting(window, each_own, self._settings.max_ids_per_run, max_bytes)

    def _open(self, key_hash: str, last: Window | None, now: float) -> Window:
        rules = self._rules
        pieces = self._settings.shaping.pieces_of(self._waiting[key_hash][0].record_ids[0])
        return opened(
            RUN_ID_PREFIX + uuid.uuid4().hex,
            rules.key_text(pieces),
            rules.awaited(pieces),
            after=last,
            rules=rules,
            now=now,
        )

    def _send_wake_ups(self, additions: Sequence[Addition], before: Mapping[str, Window]) -> None:
        now = self._timing.clock()
        needed = {
            WakeUp(each.window.name, each.window.version + 1): each.window.closes_at - now
            for each in additions
            if each.opens or each.window.closes_at < before[each.key_hash].closes_at
        }
        send_wake_ups(self._services, needed)


def _must_be_claimed_first(last: Window) -> bool:
    """An open window carries its unclaimed chunks along, as waiting could split a join."""
    return len(last.newest) > (_MAX_UNCLAIMED if last.state is State.OPEN else 0)
