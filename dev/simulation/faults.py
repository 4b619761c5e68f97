"""Faults that strike at random."""

import random
from collections import Counter

from simulation.scheduler import Killed, Scheduler

_RATE_OF_KILLS = 0.002  # Before each call, and again after it.
_RATE_OF_STALLS = 0.002
_STALL_SECONDS = 25  # Long enough for a function's claims to look abandoned.


class Faults:
    """Each fault has a usual rate, which is multiplied by `level`."""

    def __init__(self, chance: random.Random, scheduler: Scheduler) -> None:
        self.level = 0.0
        self.counts: Counter[str] = Counter()
        self.chance = chance
        self.scheduler = scheduler

    def strikes(self, name: str, rate: float) -> bool:
        if is_struck := self.level > 0 and self.chance.random() < rate * self.level:
            self.counts[name] += 1
        return is_struck

    def before_a_call(self) -> None:
        if self.strikes("functions stalled between two calls", _RATE_OF_STALLS):
            self.scheduler.sleep(_STALL_SECONDS)
        self.perhaps_kill()

    def perhaps_kill(self) -> None:
        if self.strikes("functions killed", _RATE_OF_KILLS):
            raise Killed
