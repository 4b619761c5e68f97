"""The ledger in memory, one atomic step at a time, for simulations."""

import threading
from collections.abc import Callable, Mapping, Sequence

from dagbell.core.runs import Run
from dagbell.trigger.delivery.packed.ledger import Claim, Fate, Ledger, Seal


class MemoryLedger(Ledger):
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._claims: dict[str, Claim] = {}
        self._packs: dict[str, Seal] = {}
        self._offers: dict[tuple[str, ...], tuple[int, ...]] = {}
        self._fates: dict[str, Fate] = {}

    def claims(self, chunks: Sequence[str]) -> dict[str, Claim]:
        return {chunk: self._claims[chunk] for chunk in chunks if chunk in self._claims}

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        with self._lock:
            current = {chunk: claim.pack for chunk, claim in self.claims(list(holders)).items()}
            won = {chunk for chunk, holder in holders.items() if current.get(chunk) == holder}
            self._claims |= dict.fromkeys(won, Claim(pack, int(self._clock())))
        return won

    def seal_of(self, pack: str) -> Seal | None:
        return self._packs.get(pack)

    def seal(self, pack: str, members: Sequence[Run]) -> Seal:
        return self._packs.setdefault(pack, Seal(list(members)))

    def fate(self, pack: str) -> Fate | None:
        return self._fates.get(pack)

    def decide(self, pack: str, fate: Fate) -> Fate:
        with self._lock:
            if pack not in self._fates or self._fates[pack].state in fate.replaces:
                self._fates[pack] = fate
            return self._fates[pack]

    def note_offer(self, pack: str, record_ids: Sequence[str], places: Sequence[int]) -> None:
        self._offers[pack, *record_ids] = tuple(places)

    def offer(self, pack: str, record_ids: Sequence[str]) -> tuple[int, ...] | None:
        return self._offers.get((pack, *record_ids))
