"""A batch on its way into packs, and every decision about it: what to offer next, and with whom.

Nothing here calls a service or reads a clock.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer
from dagbell.core.runs import MAX_CONF_BYTES, PLAIN, Run, Shape, json_size
from dagbell.trigger.common.outcomes import Deferred, Duplicate, Failure, Outcome, Rejected, Started
from dagbell.trigger.delivery.chunks import Chunk, starting_elsewhere
from dagbell.trigger.delivery.packed.pack import Keys, Pack

CLAIMED = Deferred(Defer.CLAIMED, tried=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Packing:
    """Every mapping is by the chunk's key."""

    chunks: Mapping[str, Chunk]
    groups: Mapping[str, set[str | None]]  # On a FIFO queue, those of the chunk's messages.
    fifo: bool
    max_ids: int
    unread: frozenset[str]  # Their claims are not read first, because they should have none.
    holders: Mapping[str, str] = field(default_factory=dict)  # Who last held the chunk's claim.
    packs: Mapping[str, Pack] = field(default_factory=dict)  # Those whose runs are not known yet.
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    held_groups: frozenset[str | None] = frozenset()
    offers: tuple[Keys, ...] = ()  # Those still to make, in order.

    def ready(self, keys: Iterable[str]) -> Keys:
        """Those that have no outcome yet, and do not wait behind another of their FIFO group."""
        return [
            key
            for key in keys
            if key not in self.outcomes and self.held_groups.isdisjoint(self.groups.get(key, ()))
        ]


def begun(chunks: Sequence[Chunk], *, fifo: bool, max_ids: int) -> Packing:
    firsts: dict[str, Chunk] = {}
    groups: dict[str, set[str | None]] = {}
    for chunk in chunks:
        firsts.setdefault(chunk.key, chunk)
        if fifo:
            groups.setdefault(chunk.key, set()).add(chunk.message.group)
    new = (key for key, chunk in firsts.items() if not chunk.message.is_returning)
    # On FIFO, a claim that was found late could let later events overtake its own.
    unread = frozenset(() if fifo else new)
    return Packing(chunks=firsts, groups=groups, fifo=fifo, max_ids=max_ids, unread=unread)


def failed(packing: Packing, keys: Keys, failure: Failure) -> Packing:
    """A chunk that has to wait holds up the rest of its FIFO group."""
    waiting = keys if isinstance(failure, Deferred) else ()
    return replace(
        packing,
        outcomes={**packing.outcomes, **dict.fromkeys(keys, failure)},
        held_groups=packing.held_groups.union(*(packing.groups.get(key, ()) for key in waiting)),
    )


def after_claiming(packing: Packing, name: str, keys: Keys, won: set[str]) -> Packing:
    """A lost claim that was never read is a repeat, which is looked into after the other offers."""
    lost = [key for key in keys if key not in won and key not in packing.unread]
    holders = {**packing.holders, **dict.fromkeys(won, name)}
    return failed(replace(packing, holders=holders, unread=packing.unread - won), lost, CLAIMED)


def with_pack(
    packing: Packing, pack: Pack, *, adding: Keys = (), is_new_run: bool = False
) -> Packing:
    """Take in the pack's latest state. Once its run is known, the members left out are free."""
    packs = {**packing.packs, **dict.fromkeys(adding, pack)}
    own = [key for key in pack.keys if key in packs and packs[key].name == pack.name]
    if (carried := pack.carried) is None:
        return replace(packing, packs=packs | dict.fromkeys(own, pack))
    outcomes, kind = dict(packing.outcomes), Started if is_new_run else Duplicate
    for key in own:
        del packs[key]
        if key in carried:  # This overrides a failure, as a late request may have landed.
            outcomes[key] = kind(Run(pack.run_id, packing.chunks[key].run.record_ids))
    return replace(packing, packs=packs, outcomes=outcomes)


def with_first_offers(packing: Packing, keys: Keys) -> Packing:
    """The chunks of each offer have one shape, and belong to one pack or to none."""

    def kind_of(key: str) -> tuple[str | None, Shape]:
        pack = packing.packs.get(key)
        return pack.name if pack else None, packing.chunks[key].run.shape

    keys = packing.ready(keys)
    if not packing.fifo:  # New chunks go first, so that no failing pack delays them.
        ranks = {kind: rank for rank, kind in enumerate(dict.fromkeys(map(kind_of, keys)))}
        keys = sorted(keys, key=lambda key: (key in packing.packs, ranks[kind_of(key)]))
    offers = (
        offer
        for _, alike in groupby(keys, key=kind_of)
        for share in _fitting_one_run(packing, list(alike))
        for offer in _as_last_halved(packing, share)
    )
    return replace(packing, offers=tuple(offers))


def _fitting_one_run(packing: Packing, keys: Keys) -> Iterator[Keys]:
    def ids_of(key: str) -> tuple[str, ...]:
        return packing.chunks[key].run.record_ids

    for few_enough in batches(keys, max_size=packing.max_ids, size=lambda key: len(ids_of(key))):
        yield from batches(
            few_enough,
            max_size=MAX_CONF_BYTES,
            size=lambda key: sum(map(json_size, ids_of(key))),
        )


def _as_last_halved(packing: Packing, keys: Keys) -> list[Keys]:
    """Go on halving a pack where its last delivery stopped."""
    pack = packing.packs.get(keys[0])
    size = max(pack.smallest_offer // 2, 1) if pack and pack.smallest_offer else len(keys)
    if size >= len(keys):
        return [keys]
    retries = 0 if packing.fifo else packing.chunks[keys[0]].message.receive_count - 1
    turned = starting_elsewhere(keys, retries)
    return [turned[:size], turned[size:]]


def must_go_whole(packing: Packing, pack: Pack, keys: Keys) -> bool:
    """Whether to ask for every member, even those whose messages are not in this batch.

    0.1.0's packs promise that, and a run that we may not read could not show fewer. A redriven
    message is a sign that the others were dead letters too, and may have been deleted.
    """
    return (
        (pack.is_indivisible or pack.is_unreadable)
        and not pack.is_narrowed
        and packing.chunks[keys[0]].run.shape == PLAIN
        and not any(packing.chunks[key].message.is_redriven for key in keys)
    )


def after_offering(
    packing: Packing, keys: Keys, failure: Failure | None, *, is_outage: bool
) -> Packing:
    """Halve an offer that failed, until the chunk that is at fault stands alone."""
    if failure is None:  # The run may have been created without some of them.
        return replace(packing, offers=(keys, *packing.offers))
    pack, middle = packing.packs[keys[0]], len(keys) // 2
    if middle and pack.may_be_divided and not is_outage:
        halves = keys[:middle], keys[middle:]
        is_new = packing.chunks[keys[0]].message.receive_count == 1
        if is_new and isinstance(failure, Rejected) and not packing.fifo:
            # Larger shares go first, so that many refused events do not delay the good ones.
            return replace(packing, offers=(*packing.offers, *halves))
        # Going straight down to single chunks keeps FIFO order, settles something even if Airflow
        # is slow, and soon shows whether Airflow fails every run.
        return replace(packing, offers=(*halves, *packing.offers))
    if isinstance(failure, Rejected) and len(pack.members) > 1 and not pack.is_narrowed:
        failure = Deferred(Defer.CANNOT_VERIFY)  # We cannot tell which member is at fault.
    return failed(packing, keys, failure)
