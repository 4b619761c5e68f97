"""Bursts behind a full backlog. The clock is simulated, so the figures suit any machine."""

import math
from collections.abc import Iterator

from bench.comparison import Comparison
from simulation.bursts import BurstResult, simulate_burst


def measure(rounds: int) -> Iterator[Comparison]:
    for burst in (2000, 20_000):
        title = f"A burst of {burst:,} at 2 runs/s"
        results = [simulate_burst(burst, runs_a_second=2, seed=seed) for seed in range(rounds)]
        yield _for_each_message(title, "receives", [r.receives_a_message for r in results], 3)
        yield _for_each_message(title, "log lines", [r.log_lines_a_message for r in results], 2)
        yield _longest_wait(title, results)

    title = "A burst of 100, then 1,000 more, at a run in 5 minutes"
    results = [
        simulate_burst(100, runs_a_second=1 / 300, max_queued_runs=5, later=1000, seed=seed)
        for seed in range(rounds)
    ]
    yield _for_each_message(title, "receives", [r.receives_a_message for r in results], None)
    yield _longest_wait(title, results)


def _for_each_message(title: str, unit: str, ours: list[float], at_most: int | None) -> Comparison:
    return Comparison(
        title=f"{title}: {unit} a message",
        unit=unit,
        ours=ours,
        against="the least",
        theirs=[1],
        at_most=at_most,
    )


def _longest_wait(title: str, results: list[BurstResult]) -> Comparison:
    """A message that never got a run has waited for ever."""
    return Comparison(
        title=f"{title}: longest wait",
        unit="min",
        ours=[math.inf if each.never_ran else each.longest_wait / 60 for each in results],
        against="oldest first",
        theirs=[each.longest_wait_oldest_first / 60 for each in results],
        at_most=2,
    )
