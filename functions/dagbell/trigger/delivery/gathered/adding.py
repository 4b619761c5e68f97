"""Puts a batch's chunks into their keys' windows. The package's docstring has the protocol."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from dagbell.airflow.client import Airflow
from dagbell.contract.metrics import Metric
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.reasons import Reject
from dagbell.core.runs import RUN_ID_PREFIX, Run, digest
from dagbell.trigger.common.dynamodb import ITEMS_PER_REQUEST
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Gathered, Outcome, Rejected
from dagbell.trigger.delivery.chunks import Arrival
from dagbell.trigger.delivery.gathered.ledger import Joining
from dagbell.trigger.delivery.gathered.tools import Tools
from dagbell.trigger.delivery.gathered.wake_ups import WakeUp
from dagbell.trigger.delivery.gathered.window import (
    State,
    Window,
    closed_early,
    fitting,
    joined,
    opened,
)

_ITEMS_BESIDE_CLAIMS = 2  # The window, and the key's pointer to it.
_CHUNKS_AT_ONCE = ITEMS_PER_REQUEST - _ITEMS_BESIDE_CLAIMS
_LONGEST_PAUSE_SECONDS = 0.5
_FIRST_PAUSE_SECONDS = 0.02


class Joiner:
    """Each batch needs a new instance."""

    def __init__(self, tools: Tools, airflow: Airflow) -> None:
        self._tools = tools
        self._ledger = tools.ledger
        self._airflow = airflow
        self._outcomes: dict[str, Outcome] = {}  # By the chunk's key.
        self._waiting: dict[str, list[Run]] = {}  # By the hash of the window's key.

    def deliver(self, arrivals: Sequence[Arrival]) -> Iterator[tuple[Arrival, Outcome]]:
        unfinished: Outcome = Deferred(Defer.CLAIMED, tried=False)
        try:
            self._work(arrivals)
        except Exception as error:  # noqa: BLE001 (what has been gathered must still be reported)
            unfinished = Deferred.after(error)
        for arrival in arrivals:
            outcome = self._outcomes.get(arrival.chunk.id, unfinished)
            if isinstance(outcome, Gathered):  # Another copy in this batch is a repeat.
                self._outcomes[arrival.chunk.id] = Gathered(outcome.window, is_repeat=True)
            yield arrival, outcome

    def _work(self, arrivals: Sequence[Arrival]) -> None:
        chunks = {each.chunk.id: each.chunk for each in arrivals}
        self._settle_repeats(chunks)
        self._settle_letters_that_ran([a for a in arrivals if a.chunk.id not in self._outcomes])
        for chunk in chunks.values():
            self._waiting.setdefault(digest(chunk.shape.window_key), []).append(chunk)
        pause = _FIRST_PAUSE_SECONDS
        while keys := self._keys_with_work():
            won = [self._join(some) for some in self._one_transaction_each(keys)]
            if not all(won):  # Functions that keep colliding on one key drift apart.
                self._tools.timing.sleep(pause * self._tools.timing.jitter())
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _settle_repeats(self, chunks: Iterable[str]) -> None:
        for chunk, window in self._ledger.claims(chunks).items():
            self._outcomes[chunk] = Gathered(window, is_repeat=True)

    def _settle_letters_that_ran(self, arrivals: Sequence[Arrival]) -> None:
        """A window's dead letter may have a run, if Airflow's replies were lost to the end."""
        letters = [each for each in arrivals if each.event_id.startswith(RUN_ID_PREFIX)]
        windows = self._ledger.windows(
            each.event_id for each in letters if each.message.is_redriven
        )
        for letter in letters:
            window = windows.get(letter.event_id)
            if window and window.run_id and (outcome := self._found_run(window.run_id, letter)):
                self._outcomes[letter.chunk.id] = outcome

    def _found_run(self, run_id: str, letter: Arrival) -> Outcome | None:
        try:
            exists = self._airflow.has_run(run_id)
        except DeferError as error:
            return Deferred.after(error)
        if exists is None:
            return Deferred(Defer.CANNOT_VERIFY)
        return Duplicate(Run(run_id, letter.chunk.record_ids)) if exists else None

    def _keys_with_work(self) -> list[str]:
        """In one order for every function, but from a random start, so that they seldom meet."""
        unsettled = {
            key: [chunk for chunk in chunks if chunk.id not in self._outcomes]
            for key, chunks in self._waiting.items()
        }
        self._waiting = {key: chunks for key, chunks in unsettled.items() if chunks}
        keys = sorted(self._waiting)
        start = int(self._tools.timing.jitter() * len(keys))
        return keys[start:] + keys[:start]

    def _one_transaction_each(self, keys: Sequence[str]) -> Iterator[list[str]]:
        def items_of(key: str) -> int:
            return min(len(self._waiting[key]), _CHUNKS_AT_ONCE) + _ITEMS_BESIDE_CLAIMS

        return batches(keys, max_size=ITEMS_PER_REQUEST, size=items_of)

    def _join(self, keys: Sequence[str]) -> bool:
        """Whether every write won its race."""
        last = self._ledger.last_windows(keys)
        joinings = [each for key in keys if (each := self._plan(key, last.get(key)))]
        self._send_wake_ups(joinings)
        losers = {each.key_hash: each for each in joinings}
        for joining in self._ledger.join(joinings):
            del losers[joining.key_hash]
            self._outcomes |= dict.fromkeys(joining.chunks, Gathered(joining.window.name))
            if joining.opens:
                self._tools.telemetry.sample(Metric.WINDOWS_OPENED, 1)
        self._settle_repeats(chunk for each in losers.values() for chunk in each.chunks)
        return not losers

    def _plan(self, key_hash: str, last: Window | None) -> Joining | None:
        """The key's next write, if it needs one."""
        tools, chunks = self._tools, self._waiting[key_hash][:_CHUNKS_AT_ONCE]
        now, max_ids = tools.timing.clock(), tools.settings.max_ids_per_run
        is_open = last and last.state is State.OPEN
        window = last if last and is_open else self._open(key_hash, last, now)
        taken = chunks[: fitting(window, [each.record_ids for each in chunks], max_ids)]
        if taken:
            record_ids = [each for chunk in taken for each in chunk.record_ids]
            window = joined(window, record_ids, tools.rules, now)
        if window.has_until and not taken:
            self._refuse_surplus(key_hash, window)
            return None
        if not window.has_until and (len(taken) < len(chunks) or len(window.record_ids) >= max_ids):
            window = closed_early(window, now)
        return Joining(key_hash, last, window, [each.id for each in taken])

    def _refuse_surplus(self, key_hash: str, window: Window) -> None:
        max_ids = self._tools.settings.max_ids_per_run
        for chunk in islice(self._waiting[key_hash], _CHUNKS_AT_ONCE):
            if not fitting(window, [chunk.record_ids], max_ids):
                self._outcomes[chunk.id] = Rejected(Reject.WINDOW_FULL)

    def _open(self, key_hash: str, last: Window | None, now: float) -> Window:
        rules = self._tools.rules
        pieces = self._tools.settings.shaping.pieces_of(self._waiting[key_hash][0].record_ids[0])
        return opened(
            RUN_ID_PREFIX + uuid.uuid4().hex,
            rules.key_text(pieces),
            rules.awaited(pieces),
            after=last.name if last else None,
            rules=rules,
            now=now,
        )

    def _send_wake_ups(self, joinings: Sequence[Joining]) -> None:
        now = self._tools.timing.clock()
        needed = {
            WakeUp(each.window.name, each.window.version + 1): each.window.closes_at - now
            for each in joinings
            if each.opens or (each.last and each.window.closes_at < each.last.closes_at)
        }
        self._tools.wake_ups.send(needed)
