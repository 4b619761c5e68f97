"""Packs a batch's events into shared runs.

Guarantee: each chunk is in exactly one run. SQS regroups messages when it delivers them again, so
the ledger ties each chunk to a pack before any run is asked for:

1. Claim the chunks for a new pack, and seal it with those that were won.
2. Offer Airflow the pack's run. If that fails, offer it with half the members, and so on.
3. Once the run exists, record which members it holds. The others are free for a new pack.

A claim passes to another pack only when its holder can no longer carry the chunk: it was sealed
without it, or its run exists without it. Anyone can finish a sealed pack, and anyone can seal an
abandoned one empty, so a function may die at any step.

Only chunks whose messages are in this batch are offered. So a dead letter that somebody deleted
never runs along with its pack, and a redriven one runs under today's settings.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from dagbell.contract.settings import TriggerSettings
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer
from dagbell.core.runs import PLAIN, Run, Shape, json_size
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Failure, Outcome, Rejected, Started
from dagbell.trigger.delivery.chunks import GROUP_HELD, Arrival, starting_elsewhere
from dagbell.trigger.delivery.packed.ledger import Ledger
from dagbell.trigger.delivery.packed.pack import Pack, packs_holding
from dagbell.trigger.delivery.starter import RunStarter

Keys = list[str]

_MAX_PACK_BYTES = 350_000  # A pack is one DynamoDB item, which holds 400 kB.
_BYTES_PER_MEMBER = 50
# An unsealed pack counts as abandoned after this long, and another worker may seal it empty. Doing
# so sooner would be safe, but workers would keep cancelling each other's packs.
_ABANDONED_AFTER_SECONDS = 20
_CLAIMED = Deferred(Defer.CLAIMED, tried=False)
_READS_FOR_THE_PRICE_OF_A_CANCELLED_TRANSACTION = 1000


class Repeats:
    """Lives as long as its Lambda environment, because a producer that repeats goes on doing so."""

    def __init__(self) -> None:
        self._reads_left = 0

    def note_unexpected(self) -> None:
        """An event had a claim, though its message was new."""
        self._reads_left = _READS_FOR_THE_PRICE_OF_A_CANCELLED_TRANSACTION

    def are_likely_among_next(self, chunks: int) -> bool:
        """One answer serves a whole batch, because only its reads can show that repeats go on."""
        are_likely = self._reads_left > 0
        self._reads_left -= chunks
        return are_likely


class Packer:
    """Packs and delivers the chunks of one batch. Each batch needs a new instance."""

    def __init__(  # noqa: PLR0913
        self,
        ledger: Ledger,
        starter: RunStarter,
        settings: TriggerSettings,
        *,
        repeats: Repeats,
        clock: Callable[[], float],
        new_pack_id: Callable[[], str],
    ) -> None:
        self._ledger = ledger
        self._starter = starter
        self._settings = settings
        self._repeats = repeats
        self._clock = clock
        self._new_pack_id = new_pack_id
        # All of these are by the chunk's key.
        self._arrivals: dict[str, Arrival] = {}
        self._groups: defaultdict[str, set[str | None]] = defaultdict(set)
        self._holders: dict[str, str] = {}
        self._open_packs: dict[str, Pack] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._unread: set[str] = set()  # We take it that these have no claim.
        # Packs of earlier deliveries, whose runs may exist. Those of `_unreadable` we cannot see.
        self._inherited: set[Pack] = set()
        self._unreadable: set[Pack] = set()
        self._held_groups: set[str | None] = set()
        self._to_offer: deque[Keys] = deque()

    def deliver(self, arrivals: Sequence[Arrival]) -> Iterator[tuple[Arrival, Outcome]]:
        for arrival in arrivals:
            self._arrivals.setdefault(arrival.chunk.id, arrival)
            if self._settings.fifo:
                self._groups[arrival.chunk.id].add(arrival.message.group)
        try:
            unfinished = self._work() or GROUP_HELD
        except Exception as error:  # noqa: BLE001 (what has started must still be reported)
            unfinished = Deferred.after(error)
        for arrival in arrivals:
            outcome = self._outcomes.get(arrival.chunk.id, unfinished)
            if isinstance(outcome, Started):  # Another copy in this batch is a repeat.
                self._outcomes[arrival.chunk.id] = Duplicate(outcome.run)
            yield arrival, outcome

    def _work(self) -> Deferred | None:
        """Returns what stopped the work, if anything did."""
        if not self._arrivals:
            return None
        if obstacle := self._wait_for_turn(list(self._arrivals)):
            return obstacle
        # On FIFO, a claim that was found late could let later events overtake its own.
        if not (self._settings.fifo or self._repeats.are_likely_among_next(len(self._arrivals))):
            self._unread = {
                key for key, each in self._arrivals.items() if not each.message.is_returning
            }
        self._offer_all(list(self._arrivals))
        if not self._starter.outage:
            claimed_after_all = [key for key in self._ready(self._arrivals) if key in self._unread]
            self._unread.clear()
            self._offer_all(claimed_after_all)
        return self._starter.outage

    def _offer_all(self, keys: Keys) -> None:
        if to_read := [key for key in keys if key not in self._unread]:
            self._read_claims(to_read)
        self._to_offer.extend(self._first_offers(self._ready(keys)))
        while self._to_offer and not self._starter.outage:
            if ready := self._ready(self._to_offer.popleft()):
                self._step(ready)

    def _read_claims(self, chunks: Keys) -> None:
        claims = self._ledger.claims(chunks)
        if not all(self._arrivals[key].message.is_returning for key in claims):
            self._repeats.note_unexpected()
        self._holders |= {key: claim.pack for key, claim in claims.items()}
        by_holder = defaultdict(list)
        for key, claim in claims.items():
            by_holder[claim.pack].append(key)
        for name, keys in by_holder.items():
            seal = self._ledger.seal_of(name)
            if seal is None and self._clock() - claims[keys[0]].made_at >= _ABANDONED_AFTER_SECONDS:
                seal = self._ledger.seal(name, [])
            if seal is None:
                self._settle(keys, _CLAIMED)
                continue
            for pack in packs_holding(
                set(keys), self._ledger, name, seal, fifo=self._settings.fifo
            ):
                self._inherited.add(pack)
                self._open_packs |= dict.fromkeys(set(keys).intersection(pack.keys), pack)
                self._close_if_known(pack, Duplicate)

    def _first_offers(self, keys: Keys) -> Iterator[Keys]:
        def kind_of(key: str) -> tuple[Pack | None, Shape]:
            return self._open_packs.get(key), self._arrivals[key].chunk.shape

        if not self._settings.fifo:  # New chunks go first, so that no failing pack delays them.
            ranks = {kind: rank for rank, kind in enumerate(dict.fromkeys(map(kind_of, keys)))}
            keys.sort(key=lambda key: (key in self._open_packs, ranks[kind_of(key)]))
        for (pack, _), together in groupby(keys, key=kind_of):
            for share in self._fitting_one_run(list(together)):
                size = max(pack.smallest_offer // 2, 1) if pack and pack.smallest_offer else None
                if size and size < len(share):  # Go on halving where the last delivery stopped.
                    retries = self._arrivals[share[0]].message.receive_count - 1
                    turned = starting_elsewhere(share, 0 if self._settings.fifo else retries)
                    yield from (turned[:size], turned[size:])
                else:
                    yield share

    def _fitting_one_run(self, keys: Keys) -> Iterator[Keys]:
        def ids_of(key: str) -> tuple[str, ...]:
            return self._arrivals[key].chunk.record_ids

        limit = self._settings.max_ids_per_run
        for few_enough in batches(keys, max_size=limit, size=lambda key: len(ids_of(key))):
            yield from batches(
                few_enough,
                max_size=_MAX_PACK_BYTES,
                size=lambda key: _BYTES_PER_MEMBER + sum(map(json_size, ids_of(key))),
            )

    def _step(self, keys: Keys) -> None:
        """Make one offer. The keys have one shape, and belong to one open pack or to none."""
        if obstacle := self._wait_for_turn(keys):
            self._settle(keys, obstacle)
            return
        pack = self._open_packs.get(keys[0]) or self._seal_new_pack(keys)
        if pack is None:
            return
        keys = [key for key in self._ready(keys) if self._open_packs.get(key) is pack]
        failure = self._offer(pack, keys)
        if failure is None:
            self._to_offer.appendleft(keys)  # The run may have been created without some of them.
        elif len(keys) > 1 and self._may_divide(pack):
            self._halve(keys, failure)
        elif isinstance(failure, Rejected) and len(pack.keys) > 1 and not pack.is_narrowed:
            self._settle(keys, Deferred(Defer.CANNOT_VERIFY))  # We cannot tell whose fault it is.
        else:
            self._settle(keys, failure)

    def _seal_new_pack(self, keys: Keys) -> Pack | None:
        name = self._new_pack_id()
        won = self._ledger.claim(name, {key: self._holders.get(key) for key in keys})
        self._holders |= dict.fromkeys(won, name)
        self._unread -= won
        self._settle([key for key in keys if key not in won and key not in self._unread], _CLAIMED)
        if not won:
            return None
        members = [key for key in self._ready(keys) if key in won]
        seal = self._ledger.seal(name, [self._arrivals[key].chunk for key in members])
        if not seal.members:  # Another worker took this one for dead. The next delivery retries.
            self._settle(members, _CLAIMED)
            return None
        pack = Pack(self._ledger, name, seal, None)
        self._open_packs |= dict.fromkeys(members, pack)
        return pack

    def _offer(self, pack: Pack, keys: Keys) -> Failure | None:
        """Ask for the pack's run. Returns None once it exists, whichever members it holds."""
        shape = self._arrivals[keys[0]].chunk.shape
        airflow, is_first_retry = self._starter.airflow, pack in self._inherited
        if is_first_retry:
            self._inherited.remove(pack)
            exists = airflow.has_run(pack.run_id)
            if exists:
                pack.close_as_found(airflow)
            elif exists is None:
                self._unreadable.add(pack)
        if pack.carried is None and shape == PLAIN and self._must_go_whole(pack, keys):
            failure = self._start(pack, pack.keys, PLAIN)
            if failure is None or not self._may_divide(pack):
                return failure
        # A whole pack that is retried is recorded too, so that it shrinks if it keeps timing out.
        may_shrink = is_first_retry and pack not in self._unreadable
        if pack.carried is None and (len(keys) < len(pack.keys) or may_shrink):
            pack.narrow_to(keys)
        return None if self._close_if_known(pack, Duplicate) else self._start(pack, keys, shape)

    def _start(self, pack: Pack, keys: Keys, shape: Shape) -> Failure | None:
        # The ledger holds only IDs. The conf comes from today's settings, so a fix applies at once.
        run = replace(pack.run_with(keys), shape=shape)
        outcome = self._starter.start(run, can_be_divided=len(keys) > 1)
        if isinstance(outcome, Deferred | Rejected):
            return outcome
        if isinstance(outcome, Started):
            pack.close_with(keys)
        else:
            pack.close_as_found(self._starter.airflow)
        self._close_if_known(pack, Started if isinstance(outcome, Started) else Duplicate)
        return None

    def _must_go_whole(self, pack: Pack, keys: Keys) -> bool:
        """Whether to ask for every member, even those whose messages are not in this batch.

        0.1.0's packs promise that, and a run that we may not read could not show fewer. A redriven
        message is a sign that the others were dead letters too, and may have been deleted.
        """
        return (
            (pack.is_indivisible or pack in self._unreadable)
            and not pack.is_narrowed
            and not any(self._arrivals[key].message.is_redriven for key in keys)
        )

    def _may_divide(self, pack: Pack) -> bool:
        return not self._starter.outage and (pack.is_narrowed or pack not in self._unreadable)

    def _halve(self, keys: Keys, failure: Failure) -> None:
        middle = len(keys) // 2
        is_new = self._arrivals[keys[0]].message.receive_count == 1
        if is_new and isinstance(failure, Rejected) and not self._settings.fifo:
            # Larger shares go first, so that many refused events do not delay the good ones.
            self._to_offer.extend([keys[:middle], keys[middle:]])
        else:
            # Going straight down to single chunks keeps FIFO order, settles something even if
            # Airflow is slow, and soon shows whether Airflow fails every run.
            self._to_offer.extendleft([keys[middle:], keys[:middle]])

    def _close_if_known(self, pack: Pack, kind: type[Started | Duplicate]) -> bool:
        """Settle the members that the pack's run holds, and set the others free."""
        carried = pack.carried
        if carried is None:
            return False
        for key in pack.keys:
            if self._open_packs.get(key) is pack:
                del self._open_packs[key]
                if key in carried:  # This overrides a failure, as a late request may have landed.
                    own_ids = self._arrivals[key].chunk.record_ids
                    self._outcomes[key] = kind(Run(pack.run_id, own_ids))
        return True

    def _wait_for_turn(self, keys: Keys) -> Deferred | None:
        return self._starter.wait_for_turn(min(self._arrivals[key].message.sent_at for key in keys))

    def _ready(self, keys: Iterable[str]) -> Keys:
        """Those that have no outcome yet, and do not wait behind another of their FIFO group."""
        return [
            key
            for key in keys
            if key not in self._outcomes and self._held_groups.isdisjoint(self._groups.get(key, ()))
        ]

    def _settle(self, keys: Keys, failure: Failure) -> None:
        for key in keys:
            self._outcomes[key] = failure
            if isinstance(failure, Deferred):
                self._held_groups |= self._groups.get(key, set())
