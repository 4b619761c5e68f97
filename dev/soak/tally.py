"""What a part of the soak found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tally:
    events: int
    runs: int
    failures: Mapping[str, Sequence[str]]  # What failed in each way. It is empty if all went well.
    faults: Mapping[str, int]
