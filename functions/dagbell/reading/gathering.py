"""The rules by which events collect in windows, and what they make of a record ID's pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dagbell.reading.templates import parse_template


@dataclass(frozen=True, slots=True, kw_only=True)
class Gathering:
    key: str = ""
    max_wait_seconds: int
    quiet_seconds: int | None = None
    until: Sequence[str] = ()
    if_incomplete: Literal["reject", "run"] = "reject"
    one_at_a_time: bool = False

    def key_in(self, pieces: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
        """The key's pieces. As one text, "{a}-{b}" could be the same for different pieces."""
        return tuple((name, pieces[name]) for name in sorted({*parse_template(self.key).names}))

    def key_text(self, pieces: Mapping[str, str]) -> str:
        return parse_template(self.key).fill(pieces)

    def awaited(self, pieces: Mapping[str, str]) -> tuple[str, ...]:
        """The record IDs that complete a window."""
        return tuple(dict.fromkeys(parse_template(each).fill(pieces) for each in self.until))
