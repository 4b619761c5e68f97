"""One sealed pack, and which of its members its run holds. Nothing here calls a service.

A pack's run has the same ID whichever members it is asked for with, and Airflow creates it once.
So a smaller request cannot double a larger one, even one that timed out and arrives much later:
the first to arrive wins, and the run itself shows which that was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from dagbell.core.runs import RUN_ID_PREFIX, Run, digest

Keys = Sequence[str]


class State(StrEnum):
    DELIVERED = "delivered"  # The run holds every member.
    NARROWED = "narrowed"  # A run with only some members may have been asked for.
    CLOSED = "closed"  # The run of a narrowed pack exists, and holds the members in `carried`.
    # Only 0.1.0 wrote these two.
    SPLIT = "split"  # Each half is a pack, named by a hash of this one's name.
    REFUSED = "refused"  # Airflow refused the only member. It counts as having no fate.


@dataclass(frozen=True, slots=True)
class Fate:
    state: State
    smallest_offer: int = 0  # The fewest members that have been offered without success.
    carried: tuple[int, ...] = ()  # Places in the list of members.


DELIVERED = Fate(State.DELIVERED)


@dataclass(frozen=True, slots=True)
class Pack:
    name: str
    members: Sequence[Run]
    # 0.1.0 sealed its packs on the understanding that all their members run together.
    is_indivisible: bool = False
    fate: Fate | None = None
    # An earlier delivery sealed it, and we have yet to ask Airflow whether its run exists.
    is_inherited: bool = False
    is_unreadable: bool = False  # Our Airflow user may not read its run.

    @property
    def run_id(self) -> str:
        return RUN_ID_PREFIX + self.name

    @property
    def keys(self) -> list[str]:
        return [member.id for member in self.members]

    @property
    def smallest_offer(self) -> int:
        """The fewest members that were offered in vain, or 0 unless the pack is narrowed."""
        return self.fate.smallest_offer if self.fate and self.is_narrowed else 0

    @property
    def is_narrowed(self) -> bool:
        return self.fate is not None and self.fate.state is State.NARROWED

    @property
    def may_be_divided(self) -> bool:
        """Only the run can show which of two offers arrived first, so it must be readable."""
        return self.is_narrowed or not self.is_unreadable

    @property
    def carried(self) -> set[str] | None:
        """The keys of the members that the run holds, or None while no run is known."""
        match self.fate:
            case Fate(State.DELIVERED):
                return set(self.keys)
            case Fate(State.CLOSED, carried=places):
                return {self.members[place].id for place in places}
        return None

    def is_whole(self, keys: Keys) -> bool:
        return len(keys) == len(self.members)

    def places_of(self, keys: Keys) -> tuple[int, ...]:
        wanted = set(keys)
        return tuple(place for place, member in enumerate(self.members) if member.id in wanted)

    def ids_of(self, keys: Keys) -> tuple[str, ...]:
        members = (self.members[place] for place in self.places_of(keys))
        return tuple(each for member in members for each in member.record_ids)


def fate_before_offering(pack: Pack, keys: Keys) -> Fate:
    return Fate(State.NARROWED, smallest_offer=min(len(keys), pack.smallest_offer or len(keys)))


def fate_after_creating(pack: Pack, keys: Keys) -> Fate:
    if pack.is_whole(keys) and not pack.is_narrowed:
        return DELIVERED
    return Fate(State.CLOSED, carried=pack.places_of(keys))


def halves_of(pack: Pack, *, fifo: bool) -> list[Pack]:
    """The two packs into which 0.1.0 split this one."""
    middle = len(pack.members) // 2
    # On FIFO, a whole second half could overtake members of the first.
    return [
        replace(pack, name=digest(pack.name, index), members=half, is_indivisible=not fifo)
        for index, half in enumerate((pack.members[:middle], pack.members[middle:]))
    ]
