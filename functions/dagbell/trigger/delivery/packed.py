"""Packs a batch's events into shared runs.

Guarantee: each chunk is a member of at most one sealed pack, whose run is named after the pack.
SQS regroups messages when it delivers them again, so the ledger fixes the pack before the run:

1. Claim the chunks for a new pack.
2. Seal the pack with the chunks that were won. This is the commit point.
3. Create its run, and record that.

A claim passes to another pack only once its holder is sealed without the chunk. Anyone can finish
a sealed pack, and anyone can seal an abandoned one empty, so a function may die at any step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from dagbell.contract.settings import TriggerSettings
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import RUN_ID_PREFIX, Run, digest, json_size
from dagbell.trigger.delivery.arrivals import Arrival, in_turn, runs_of
from dagbell.trigger.delivery.ledger import Claim, Fate, Ledger
from dagbell.trigger.outcomes import Deferred, Duplicate, Outcome, Rejected, Started
from dagbell.trigger.starter import RunStarter

# A pack is one DynamoDB item, which holds 400 kB.
_MAX_PACK_BYTES = 350_000
_MAX_CHUNK_BYTES = 300_000
_BYTES_PER_MEMBER = 50
# An unsealed pack counts as abandoned after this long, and another worker may seal it empty. Doing
# so sooner would be safe, but workers would keep cancelling each other's packs.
_ABANDONED_AFTER_SECONDS = 20
_CLAIMED = Deferred(Defer.CLAIMED, tried=False)


class Packer:
    """Packs and delivers the events of one batch. Each batch needs a new instance."""

    def __init__(
        self,
        ledger: Ledger,
        starter: RunStarter,
        settings: TriggerSettings,
        *,
        clock: Callable[[], float],
        new_pack_id: Callable[[], str],
    ) -> None:
        self._ledger = ledger
        self._starter = starter
        self._settings = settings
        self._clock = clock
        self._new_pack_id = new_pack_id
        self._chunks: dict[str, Run] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._groups: defaultdict[str, set[str | None]] = defaultdict(set)
        self._held_groups: set[str | None] = set()

    def deliver(self, arrivals: Sequence[Arrival]) -> Iterator[tuple[Arrival, Outcome]]:
        wanted = [
            (arrival, chunk)
            for arrival in in_turn(arrivals, self._settings)
            for chunk in runs_of(arrival, self._settings, _MAX_CHUNK_BYTES)
        ]
        for arrival, chunk in wanted:
            self._chunks[chunk.id] = chunk
            if self._settings.fifo:
                self._groups[chunk.id].add(arrival.message.group)
        unfinished = self._deliver_chunks() or Deferred(Defer.GROUP_HELD, tried=False)
        for arrival, chunk in wanted:
            outcome = self._outcomes.get(chunk.id, unfinished)
            if isinstance(outcome, Started):  # Another copy in this batch is a repeat.
                self._outcomes[chunk.id] = Duplicate(outcome.run)
            yield arrival, outcome

    def _deliver_chunks(self) -> Deferred | None:
        """Returns what stopped the work, if anything did."""
        try:
            if self._chunks and self._starter.is_ready():
                holders = self._finish_earlier_packs(self._ledger.claims(list(self._chunks)))
                self._make_packs(holders)
        except Exception as error:  # noqa: BLE001 (what has started must still be reported)
            return Deferred.after(error)
        return self._starter.outage

    def _finish_earlier_packs(self, claims: dict[str, Claim]) -> dict[str, str | None]:
        """Returns the chunks that are free to claim, each with the holder to take it from."""
        by_pack = defaultdict(list)
        for chunk in self._chunks:
            if chunk in claims:
                by_pack[claims[chunk].pack].append(chunk)
        for pack, chunks in by_pack.items():
            if self._starter.outage:
                return {}
            members = self._ledger.members(pack)
            if (
                members is None
                and self._clock() - claims[chunks[0]].made_at >= _ABANDONED_AFTER_SECONDS
            ):
                members = self._ledger.seal(pack, [])
            if members is None:
                for chunk in chunks:
                    self._settle(chunk, _CLAIMED)
            elif any(member.id in self._chunks for member in members):
                self._deliver_pack(pack, members, is_new=False)
        return {
            chunk: claims[chunk].pack if chunk in claims else None
            for chunk in self._chunks
            if chunk not in self._outcomes
        }

    def _make_packs(self, holders: dict[str, str | None]) -> None:
        # Make packs one at a time. To keep a FIFO group in order, its next pack may be sealed only
        # after the previous one has its run.
        for planned in self._plan([self._chunks[chunk] for chunk in holders]):
            chunks = [chunk for chunk in planned if not self._is_held(chunk.id)]
            if not chunks or not self._starter.is_ready():
                continue
            pack = self._new_pack_id()
            won = self._ledger.claim(pack, {chunk.id: holders[chunk.id] for chunk in chunks})
            members = []
            for chunk in chunks:
                if chunk.id not in won:
                    self._settle(chunk.id, _CLAIMED)
                elif not self._is_held(chunk.id):
                    members.append(chunk)
            if self._ledger.seal(pack, members):
                self._deliver_pack(pack, members, is_new=True)
            # The pack is empty, or another worker sealed it empty. The next delivery retries.
            else:
                for chunk in members:
                    self._settle(chunk.id, _CLAIMED)

    def _plan(self, chunks: Sequence[Run]) -> Iterator[list[Run]]:
        limit = self._settings.max_ids_per_run
        for few_enough in batches(chunks, max_size=limit, size=lambda chunk: len(chunk.record_ids)):
            yield from batches(few_enough, max_size=_MAX_PACK_BYTES, size=_bytes_in_pack)

    def _deliver_pack(self, pack: str, members: Sequence[Run], *, is_new: bool) -> Deferred | None:
        """Start the pack's run.

        `is_new` means that its ID was just made, so it has no run or fate yet.
        """
        run = Run(
            RUN_ID_PREFIX + pack, tuple(each for member in members for each in member.record_ids)
        )
        fate = None if is_new else self._ledger.fate(pack)
        if fate is Fate.SPLIT:
            return self._deliver_halves(pack, members, is_new=False)
        if fate is Fate.REFUSED and members[0].id not in self._chunks:
            return None
        outcome = Duplicate(run) if fate is Fate.DELIVERED else self._starter.start(run)
        if isinstance(outcome, Rejected) and len(members) > 1:
            if not (is_new or self._starter.is_known_absent(run)):
                outcome = self._starter.outage or Deferred(Defer.CANNOT_VERIFY)
            elif self._ledger.decide(pack, Fate.SPLIT) is Fate.SPLIT:
                return self._deliver_halves(pack, members, is_new=True)
            else:
                outcome = Duplicate(run)

        for member in members:
            self._settle(member.id, _share_of(outcome, member))
        if isinstance(outcome, Deferred):
            return outcome
        if not fate:
            # If this write fails, a retry asks Airflow again and gets the same answer.
            with suppress(DeferError):
                self._ledger.decide(
                    pack, Fate.REFUSED if isinstance(outcome, Rejected) else Fate.DELIVERED
                )
        return None

    def _deliver_halves(
        self, pack: str, members: Sequence[Run], *, is_new: bool
    ) -> Deferred | None:
        """Deliver a refused pack as two halves, which may split again until the bad event is alone.

        Each half's ID is derived from the pack's, so that every worker splits it the same way.
        """
        middle = len(members) // 2
        for index, half in enumerate((members[:middle], members[middle:])):
            # On FIFO, deliver even a half that has no chunk of this batch, because it may hold
            # events that must run before those in the other half.
            if self._settings.fifo or any(member.id in self._chunks for member in half):
                deferred = self._deliver_pack(digest(pack, index), half, is_new=is_new)
                if deferred and self._settings.fifo:
                    for member in members:
                        self._settle(member.id, deferred)
                    return deferred
        return None

    def _settle(self, chunk: str, outcome: Outcome) -> None:
        if chunk in self._chunks and chunk not in self._outcomes:
            self._outcomes[chunk] = outcome
            if isinstance(outcome, Deferred):
                self._held_groups |= self._groups[chunk]

    def _is_held(self, chunk: str) -> bool:
        return not self._held_groups.isdisjoint(self._groups[chunk])


def _bytes_in_pack(chunk: Run) -> int:
    return _BYTES_PER_MEMBER + sum(map(json_size, chunk.record_ids))


def _share_of(outcome: Outcome, member: Run) -> Outcome:
    """The pack's outcome for one member, whose log line should hold only its own IDs."""
    if isinstance(outcome, Started | Duplicate):
        return type(outcome)(Run(outcome.run.id, member.record_ids))
    return outcome
