"""One sealed pack, and the steps that fix which of its members its run holds.

A pack's run has the same ID whichever members it is asked for with, and Airflow creates it once.
So a smaller request cannot double a larger one, even one that timed out and arrives much later:
the first to arrive wins, and the run itself shows which that was.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from dagbell.airflow.client import Airflow
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import RUN_ID_PREFIX, Run, digest
from dagbell.trigger.delivery.packed.ledger import Fate, Ledger, Seal, State

_DELIVERED = Fate(State.DELIVERED)


class Pack:
    def __init__(self, ledger: Ledger, name: str, seal: Seal, fate: Fate | None) -> None:
        self.run_id = RUN_ID_PREFIX + name
        self.keys = [member.id for member in seal.members]
        self.is_indivisible = seal.is_indivisible
        self._ledger = ledger
        self._name = name
        self._members = seal.members
        self._fate = fate

    @property
    def is_narrowed(self) -> bool:
        return self._fate is not None and self._fate.state is State.NARROWED

    @property
    def smallest_offer(self) -> int | None:
        return self._fate.smallest_offer if self._fate and self.is_narrowed else None

    @property
    def carried(self) -> set[str] | None:
        """The keys of the members that the run holds, or None while no run is known."""
        match self._fate:
            case Fate(State.DELIVERED):
                return set(self.keys)
            case Fate(State.CLOSED, carried=places):
                return {self.keys[place] for place in places}
        return None

    def run_with(self, keys: Sequence[str]) -> Run:
        members = (self._members[place] for place in self._places_of(keys))
        return Run(self.run_id, tuple(each for member in members for each in member.record_ids))

    def narrow_to(self, keys: Sequence[str]) -> None:
        """Record an offer before it is made. This may reveal that the run exists already."""
        smallest = min(len(keys), self.smallest_offer or len(keys))
        if smallest != self.smallest_offer:
            self._decide(Fate(State.NARROWED, smallest_offer=smallest))
        if self.is_narrowed and len(keys) < len(self.keys):
            self._ledger.note_offer(
                self._name, self.run_with(keys).record_ids, self._places_of(keys)
            )

    def close_with(self, keys: Sequence[str]) -> None:
        """Record that we have created the run with these members."""
        closed = Fate(State.CLOSED, carried=self._places_of(keys))
        if len(keys) < len(self.keys):
            self._decide(closed)
            return
        # If the write fails, the next worker learns the same from the run.
        with suppress(DeferError):
            self._decide(closed if self.is_narrowed else _DELIVERED)
        self._fate = _DELIVERED

    def close_as_found(self, airflow: Airflow) -> None:
        """Record what the run holds, when some other request has created it."""
        if not self.is_narrowed:
            self._decide(_DELIVERED)  # This holds only if nobody has asked for fewer members.
        if self.is_narrowed:
            self._decide(Fate(State.CLOSED, carried=self._places_in_run(airflow)))

    def _places_in_run(self, airflow: Airflow) -> tuple[int, ...]:
        record_ids = airflow.record_ids_of(self.run_id)
        if record_ids is None:
            raise DeferError(Defer.CANNOT_VERIFY)
        if tuple(record_ids) == self.run_with(self.keys).record_ids:
            return self._places_of(self.keys)
        if places := self._ledger.offer(self._name, record_ids):
            return places
        raise DeferError(Defer.CANNOT_VERIFY, "ConfWasEdited")

    def _decide(self, fate: Fate) -> None:
        self._fate = self._ledger.decide(self._name, fate)
        if self._fate.state is State.SPLIT:  # A function of 0.1.0 did so during a deployment.
            raise DeferError(Defer.CLAIMED)

    def _places_of(self, keys: Sequence[str]) -> tuple[int, ...]:
        wanted = set(keys)
        return tuple(place for place, key in enumerate(self.keys) if key in wanted)


def packs_holding(
    wanted: set[str], ledger: Ledger, name: str, seal: Seal, *, fifo: bool
) -> Iterator[Pack]:
    """The pack itself, or those of the halves into which 0.1.0 split it that hold a wanted key."""
    if wanted.isdisjoint(member.id for member in seal.members):
        return
    fate = ledger.fate(name)
    if fate is None or fate.state is not State.SPLIT:
        yield Pack(ledger, name, seal, fate)
        return
    middle = len(seal.members) // 2
    for index, half in enumerate((seal.members[:middle], seal.members[middle:])):
        # On FIFO, a whole second half could overtake members of the first.
        half_seal = Seal(half, is_indivisible=not fifo)
        yield from packs_holding(wanted, ledger, digest(name, index), half_seal, fifo=fifo)
