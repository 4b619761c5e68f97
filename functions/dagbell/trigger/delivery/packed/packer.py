"""Makes the calls to the ledger and to Airflow that packing needs. The package has the protocol."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import Run
from dagbell.trigger.common.dynamodb import INSERTS_PER_REQUEST, ITEMS_PER_REQUEST
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Failure, Rejected, Started
from dagbell.trigger.common.services import Services
from dagbell.trigger.delivery.chunks import GROUP_HELD, Chunk, Deliver, Outcomes
from dagbell.trigger.delivery.claims import Claim, read_claims, take_claims
from dagbell.trigger.delivery.packed import packing
from dagbell.trigger.delivery.packed.ledger import PackLedger
from dagbell.trigger.delivery.packed.pack import (
    DELIVERED,
    Fate,
    Keys,
    Pack,
    State,
    fate_after_creating,
    fate_before_offering,
    halves_of,
)
from dagbell.trigger.delivery.starter import RunStarter

# An unsealed pack counts as abandoned after this long, and another worker may seal it empty. Doing
# so sooner would be safe, but workers would keep cancelling each other's packs.
_ABANDONED_AFTER_SECONDS = 20


def packed_delivery(services: Services) -> Deliver:
    ledger, settings = PackLedger(services.table(services.settings.ledger_table)), services.settings

    def deliver(chunks: Sequence[Chunk], starter: RunStarter) -> Outcomes:
        batch = packing.begun(chunks, fifo=settings.fifo, max_ids=settings.max_ids_per_run)
        return Packer(ledger, starter, batch).deliver(chunks)

    return deliver


class Packer:
    """Delivers one batch."""

    def __init__(self, ledger: PackLedger, starter: RunStarter, batch: packing.Packing) -> None:
        self._ledger = ledger
        self._starter = starter
        self._batch = batch

    def deliver(self, chunks: Sequence[Chunk]) -> Outcomes:
        try:
            unfinished = (self._work() if chunks else None) or GROUP_HELD
        except Exception as error:  # noqa: BLE001 (what has started must still be reported)
            unfinished = Deferred.after(error)
        for chunk in chunks:
            outcome = self._batch.outcomes.get(chunk.key, unfinished)
            if isinstance(outcome, Started) and chunk is not self._batch.chunks[chunk.key]:
                outcome = Duplicate(outcome.run)  # The batch holds an earlier copy of it.
            yield chunk, outcome

    def _work(self) -> Deferred | None:
        """Returns what stopped the work, if anything did."""
        keys = list(self._batch.chunks)
        if obstacle := self._wait_for_turn(keys):
            return obstacle
        self._offer_all(keys)
        if not self._starter.outage:
            repeats = [key for key in self._batch.ready(keys) if key in self._batch.unread]
            self._batch = replace(self._batch, unread=frozenset())
            self._offer_all(repeats)
        return self._starter.outage

    def _offer_all(self, keys: Keys) -> None:
        claims: dict[str, Claim | None] = {}  # A stale one is safe, as taking it is conditional.
        while keys and not self._starter.outage:
            self._read_claims([key for key in keys if key not in claims], into=claims)
            known = self._find_packs(keys, claims)
            self._batch = packing.with_first_offers(self._batch, known)
            while self._batch.offers and not self._starter.outage:
                ready = self._batch.ready(self._batch.offers[0])
                self._batch = replace(self._batch, offers=self._batch.offers[1:])
                if ready:
                    self._step(ready)
            offered = set(known)
            keys = self._batch.ready(key for key in keys if key not in offered)

    def _for_a_while(self, keys: Keys, at_once: int) -> Iterator[Keys]:
        """A request's worth at a time. A slow ledger ends it early, so that some can run."""
        table = self._ledger.table
        ends_at = table.clock() + min(_ABANDONED_AFTER_SECONDS / 2, table.deadline.seconds_left / 4)
        for some in batches(keys, max_count=at_once):
            yield some
            if table.clock() > ends_at:
                return

    def _read_claims(self, keys: Keys, into: dict[str, Claim | None]) -> None:
        for some in self._for_a_while(keys, ITEMS_PER_REQUEST):
            to_read = (key for key in some if key not in self._batch.unread)
            into |= dict.fromkeys(some) | read_claims(self._ledger.table, to_read)

    def _find_packs(self, keys: Keys, claims: Mapping[str, Claim | None]) -> Keys:
        """Returns the keys that there was time for. Each has no pack, or one that is now known."""
        held = {key: claim for key in keys if (claim := claims.get(key))}
        holders = {key: claim.holder for key, claim in held.items()}
        self._batch = replace(self._batch, holders={**self._batch.holders, **holders})
        by_holder = defaultdict(list)
        for key, name in holders.items():
            by_holder[name].append(key)
        for (name,) in self._for_a_while(list(by_holder), 1):
            own = by_holder.pop(name)
            self._find_pack(held[own[0]], own)
        known = claims.keys() - set().union(*by_holder.values())
        if self._batch.fifo:  # Nothing may overtake a chunk that there was no time for.
            return list(takewhile(lambda key: key in known, keys))
        return [key for key in keys if key in known]

    def _find_pack(self, claim: Claim, keys: Keys) -> None:
        sealed = self._ledger.sealed(claim.holder)
        if sealed is None and self._ledger.table.clock() - claim.made_at < _ABANDONED_AFTER_SECONDS:
            self._batch = packing.failed(self._batch, keys, packing.CLAIMED)
            return
        for pack, members in self._holding({*keys}, sealed or self._ledger.seal(claim.holder, [])):
            self._batch = packing.with_pack(self._batch, pack, adding=members)

    def _holding(self, wanted: set[str], pack: Pack) -> Iterator[tuple[Pack, Keys]]:
        """The pack, or the halves into which 0.1.0 split it, each with the wanted keys in it."""
        if members := [key for key in pack.keys if key in wanted]:
            fate = self._ledger.fate(pack.name)
            if fate and fate.state is State.SPLIT:
                for half in halves_of(pack, fifo=self._batch.fifo):
                    yield from self._holding(wanted, half)
            else:
                yield replace(pack, fate=fate, is_inherited=True), members

    def _step(self, keys: Keys) -> None:
        if obstacle := self._wait_for_turn(keys):
            self._batch = packing.failed(self._batch, keys, obstacle)
            return
        if keys[0] not in self._batch.packs and not (keys := self._seal_new_pack(keys)):
            return
        failure = self._offer(self._batch.packs[keys[0]], keys)
        is_outage = bool(self._starter.outage)
        self._batch = packing.after_offering(self._batch, keys, failure, is_outage=is_outage)

    def _seal_new_pack(self, keys: Keys) -> Keys:
        """Returns the keys of its members."""
        name = uuid.uuid4().hex
        won, untried = self._claim(name, keys)
        keys = keys[: len(keys) - len(untried)]
        self._batch = replace(self._batch, offers=(untried, *self._batch.offers))
        self._batch = packing.after_claiming(self._batch, name, keys, won)
        if not won:
            return []
        members = [key for key in self._batch.ready(keys) if key in won]
        pack = self._ledger.seal(name, [self._batch.chunks[key].run for key in members])
        if not pack.members:  # Another worker took this one for dead. The next delivery retries.
            self._batch = packing.failed(self._batch, members, packing.CLAIMED)
            return []
        self._batch = packing.with_pack(self._batch, pack, adding=members)
        return members

    def _claim(self, name: str, keys: Keys) -> tuple[set[str], Keys]:
        """Returns those won, and those that a slow or failing ledger leaves for another pack."""
        won: set[str] = set()
        tried = 0
        try:
            for some in self._for_a_while(keys, INSERTS_PER_REQUEST):
                seen = {key: self._batch.holders.get(key) for key in some}
                won |= take_claims(self._ledger.table, name, seen)
                tried += len(some)
        except DeferError:
            if not won:
                raise
        return won, keys[tried:]

    def _offer(self, pack: Pack, keys: Keys) -> Failure | None:
        """Ask for the pack's run. Returns None once it exists, whichever members it holds."""
        is_retry = pack.is_inherited
        if is_retry:
            exists = self._starter.airflow.has_run(pack.run_id)
            pack = replace(pack, is_inherited=False, is_unreadable=exists is None)
            pack = self._as_found(pack) if exists else pack
        self._batch = packing.with_pack(self._batch, pack)
        if pack.carried is None and packing.must_go_whole(self._batch, pack, keys):
            failure = self._start(pack, pack.keys, keys[0])
            if failure is None or self._starter.outage or not pack.may_be_divided:
                return failure
        # A whole pack that is retried is recorded too, so that it shrinks if it keeps timing out.
        may_shrink = is_retry and not pack.is_unreadable
        if pack.carried is None and (may_shrink or not pack.is_whole(keys)):
            pack = self._narrowed(pack, keys)
            self._batch = packing.with_pack(self._batch, pack)
        return self._start(pack, keys, keys[0]) if pack.carried is None else None

    def _start(self, pack: Pack, keys: Keys, like: str) -> Failure | None:
        # The ledger holds only IDs. The conf comes from today's settings, so a fix applies at once.
        run = Run(pack.run_id, pack.ids_of(keys), self._batch.chunks[like].run.shape)
        outcome = self._starter.start(run, can_be_divided=len(keys) > 1)
        if isinstance(outcome, Deferred | Rejected):
            return outcome
        is_new_run = isinstance(outcome, Started)
        pack = self._as_created(pack, keys) if is_new_run else self._as_found(pack)
        self._batch = packing.with_pack(self._batch, pack, is_new_run=is_new_run)
        return None

    def _narrowed(self, pack: Pack, keys: Keys) -> Pack:
        """Record an offer before it is made. This may reveal that the run exists already."""
        if (fate := fate_before_offering(pack, keys)) != pack.fate:
            pack = self._decided(pack, fate)
        if pack.is_narrowed and not pack.is_whole(keys):
            self._ledger.note_offer(pack, keys)
        return pack

    def _as_created(self, pack: Pack, keys: Keys) -> Pack:
        """Record that we have created the run with these members."""
        if not pack.is_whole(keys):
            return self._decided(pack, fate_after_creating(pack, keys))
        with suppress(DeferError):  # If this fails, the next worker learns the same from the run.
            self._decided(pack, fate_after_creating(pack, keys))
        return replace(pack, fate=DELIVERED)

    def _as_found(self, pack: Pack) -> Pack:
        """Record what the run holds, when some other request has created it."""
        if not pack.is_narrowed:  # The write holds only if nobody has asked for fewer members.
            pack = self._decided(pack, DELIVERED)
        if not pack.is_narrowed:
            return pack
        record_ids = self._starter.airflow.record_ids_of(pack.run_id)
        if record_ids is None:
            raise DeferError(Defer.CANNOT_VERIFY)
        is_whole = tuple(record_ids) == pack.ids_of(pack.keys)
        places = pack.places_of(pack.keys) if is_whole else self._ledger.offer(pack, record_ids)
        if not places:
            raise DeferError(Defer.CANNOT_VERIFY, "ConfWasEdited")
        return self._decided(pack, Fate(State.CLOSED, carried=places))

    def _decided(self, pack: Pack, fate: Fate) -> Pack:
        stored = self._ledger.decide(pack.name, fate)
        if stored.state is State.SPLIT:  # A function of 0.1.0 did so during a deployment.
            raise DeferError(Defer.CLAIMED)
        return replace(pack, fate=stored)

    def _wait_for_turn(self, keys: Keys) -> Deferred | None:
        return self._starter.wait_for_turn(min(self._batch.chunks[k].message.sent_at for k in keys))
