"""A result: dagbell's figure over another from the same run, and the target for that ratio."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`ours` and `theirs` hold a figure for each round. With no bound, it only explains."""

    title: str
    unit: str
    ours: Sequence[float]
    against: str
    theirs: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f"≥ {self.at_least:g}"
        return "" if self.at_most is None else f"≤ {self.at_most:g}"

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return "met" if self.ratio >= self.at_least else "missed"
        if self.at_most is not None:
            return "met" if self.ratio <= self.at_most else "missed"
        return ""


def take_turns(contenders: Mapping[str, Callable[[], T]], turns: int) -> dict[str, list[T]]:
    """The order flips at each turn, so that a drifting machine favours nobody."""
    figures: dict[str, list[T]] = {name: [] for name in contenders}
    for turn in range(turns):
        for name in reversed(figures) if turn % 2 else figures:
            figures[name].append(contenders[name]())
    return figures


def round_medians(
    contenders: Mapping[str, Callable[[], float]], rounds: int, samples: int
) -> dict[str, list[float]]:
    """For figures so brief that a round needs several samples."""
    taken = [take_turns(contenders, samples) for _ in range(rounds)]
    return {name: [median(each[name]) for each in taken] for name in contenders}
