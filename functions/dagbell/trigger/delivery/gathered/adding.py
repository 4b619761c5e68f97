"""Adds a batch's chunks to their keys' windows. The package's docstring has the protocol."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from dagbell.contract.metrics import Metric
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Reject
from dagbell.core.runs import RUN_ID_PREFIX, Run, digest
from dagbell.trigger.common.dynamodb import ITEMS_PER_REQUEST
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Gathered, Outcome, Rejected
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.chunks import Chunk, Outcomes
from dagbell.trigger.delivery.gathered.ledger import Addition, WindowLedger
from dagbell.trigger.delivery.gathered.wake_ups import WakeUp, send_wake_ups
from dagbell.trigger.delivery.gathered.window import (
    State,
    Window,
    closed_early,
    fitting,
    opened,
    with_ids,
)
from dagbell.trigger.delivery.starter import RunStarter

_ITEMS_BESIDE_CLAIMS = 2  # The window, and the key's pointer to it.
_CHUNKS_AT_ONCE = ITEMS_PER_REQUEST - _ITEMS_BESIDE_CLAIMS
_LONGEST_PAUSE_SECONDS = 0.5
_FIRST_PAUSE_SECONDS = 0.02


class Adder:
    """Each batch needs a new instance."""

    def __init__(self, services: Services, starter: RunStarter) -> None:
        self._services = services
        self._settings = services.settings
        self._rules = services.settings.gathering
        self._timing = services.timing
        self._ledger = WindowLedger(services.table(services.settings.windows_table))
        self._airflow = starter.airflow
        self._outcomes: dict[str, Outcome] = {}  # By the chunk's key.
        self._waiting: dict[str, list[Run]] = {}  # By the hash of the window's key.

    def deliver(self, chunks: Sequence[Chunk]) -> Outcomes:
        unfinished: Outcome = Deferred(Defer.CLAIMED, tried=False)
        try:
            self._work(chunks)
        except Exception as error:  # noqa: BLE001 (what has been gathered must still be reported)
            unfinished = Deferred.after(error)
        for chunk in chunks:
            outcome = self._outcomes.get(chunk.key, unfinished)
            if isinstance(outcome, Gathered):  # Another copy in this batch is a repeat.
                self._outcomes[chunk.key] = Gathered(outcome.window, is_repeat=True)
            yield chunk, outcome

    def _work(self, chunks: Sequence[Chunk]) -> None:
        runs = {each.key: each.run for each in chunks}
        self._settle_repeats(runs)
        self._settle_letters_that_ran([a for a in chunks if a.key not in self._outcomes])
        for run in runs.values():
            self._waiting.setdefault(digest(run.shape.window_key), []).append(run)
        pause = _FIRST_PAUSE_SECONDS
        while keys := self._keys_with_work():
            won = [self._add(some) for some in self._one_transaction_each(keys)]
            if not all(won):  # Functions that keep colliding on one key drift apart.
                self._timing.sleep(pause * self._timing.jitter())
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _settle_repeats(self, chunks: Iterable[str]) -> None:
        for chunk, window in self._ledger.claims(chunks).items():
            self._outcomes[chunk] = Gathered(window, is_repeat=True)

    def _settle_letters_that_ran(self, chunks: Sequence[Chunk]) -> None:
        """A window's dead letter may have a run, if Airflow's replies were lost to the end."""
        letters = [each for each in chunks if each.event_id.startswith(RUN_ID_PREFIX)]
        windows = self._ledger.windows(
            each.event_id for each in letters if each.message.is_redriven
        )
        for letter in letters:
            window = windows.get(letter.event_id)
            if window and window.run_id and (outcome := self._found_run(window.run_id, letter)):
                self._outcomes[letter.key] = outcome

    def _found_run(self, run_id: str, letter: Chunk) -> Outcome | None:
        try:
            exists = self._airflow.has_run(run_id)
        except DeferError as error:
            return Deferred.after(error)
        if exists is None:
            return Deferred(Defer.CANNOT_VERIFY)
        return Duplicate(Run(run_id, letter.run.record_ids)) if exists else None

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

    def _one_transaction_each(self, keys: Sequence[str]) -> Iterator[list[str]]:
        def items_of(key: str) -> int:
            return min(len(self._waiting[key]), _CHUNKS_AT_ONCE) + _ITEMS_BESIDE_CLAIMS

        return batches(keys, max_size=ITEMS_PER_REQUEST, size=items_of)

    def _add(self, keys: Sequence[str]) -> bool:
        """Whether every write won its race."""
        last = self._ledger.last_windows(keys)
        unwritten = {key: each for key in keys if (each := self._plan(key, last.get(key)))}
        additions = list(unwritten.values())
        self._send_wake_ups(additions)
        for addition in map(unwritten.pop, self._ledger.add(additions)):
            self._outcomes |= dict.fromkeys(addition.chunks, Gathered(addition.window.name))
            if addition.opens:
                self._services.telemetry.sample(Metric.WINDOWS_OPENED, 1)
        self._settle_repeats(chunk for each in unwritten.values() for chunk in each.chunks)
        return not unwritten

    def _plan(self, key_hash: str, last: Window | None) -> Addition | None:
        """The key's next write, if it needs one."""
        chunks = self._waiting[key_hash][:_CHUNKS_AT_ONCE]
        now, max_ids = self._timing.clock(), self._settings.max_ids_per_run
        is_open = last and last.state is State.OPEN
        window = last if last and is_open else self._open(key_hash, last, now)
        taken = chunks[: fitting(window, [each.record_ids for each in chunks], max_ids)]
        if taken:
            record_ids = [each for chunk in taken for each in chunk.record_ids]
            window = with_ids(window, record_ids, self._rules, now)
        if window.has_until and not taken:
            self._refuse_surplus(key_hash, window)
            return None
        if not window.has_until and (len(taken) < len(chunks) or len(window.record_ids) >= max_ids):
            window = closed_early(window, now)
        return Addition(key_hash, last, window, [each.id for each in taken])

    def _refuse_surplus(self, key_hash: str, window: Window) -> None:
        max_ids = self._settings.max_ids_per_run
        for chunk in islice(self._waiting[key_hash], _CHUNKS_AT_ONCE):
            if not fitting(window, [chunk.record_ids], max_ids):
                self._outcomes[chunk.id] = Rejected(Reject.WINDOW_FULL)

    def _open(self, key_hash: str, last: Window | None, now: float) -> Window:
        rules = self._rules
        pieces = self._settings.shaping.pieces_of(self._waiting[key_hash][0].record_ids[0])
        return opened(
            RUN_ID_PREFIX + uuid.uuid4().hex,
            rules.key_text(pieces),
            rules.awaited(pieces),
            after=last.name if last else None,
            rules=rules,
            now=now,
        )

    def _send_wake_ups(self, additions: Sequence[Addition]) -> None:
        now = self._timing.clock()
        needed = {
            WakeUp(each.window.name, each.window.version + 1): each.window.closes_at - now
            for each in additions
            if each.opens or (each.last and each.window.closes_at < each.last.closes_at)
        }
        send_wake_ups(self._services, needed)
