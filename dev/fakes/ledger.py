"""The ledger in memory, one atomic step at a time, for simulations."""

import threading
from collections.abc import Callable, Mapping, Sequence

from dagbell.core.runs import Run
from dagbell.trigger.delivery.ledger import Claim, Fate, Ledger


class MemoryLedger(Ledger):
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._claims: dict[str, Claim] = {}
        self._packs: dict[str, list[Run]] = {}
        self._fates: dict[str, Fate] = {}

    def claims(self, chunks: Sequence[str]) -> dict[str, Claim]:
        return {chunk: self._claims[chunk] for chunk in chunks if chunk in self._claims}

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        with self._lock:
            current = {chunk: claim.pack for chunk, claim in self.claims(list(holders)).items()}
            won = {chunk for chunk, holder in holders.items() if current.get(chunk) == holder}
            self._claims |= dict.fromkeys(won, Claim(pack, int(self._clock())))
        return won

    def members(self, pack: str) -> list[Run] | None:
        return self._packs.get(pack)

    def seal(self, pack: str, members: Sequence[Run]) -> list[Run]:
        return self._packs.setdefault(pack, list(members))

    def fate(self, pack: str) -> Fate | None:
        return self._fates.get(pack)

    def decide(self, pack: str, fate: Fate) -> Fate:
        return self._fates.setdefault(pack, fate)
