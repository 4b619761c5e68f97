"""A workflow's rules for reading its messages."""

from collections.abc import Sequence
from dataclasses import dataclass

Screen = bool | Sequence[str] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadingRules:
    id_pattern: str | None = None
    id_path: str | None = None
    event_id_path: str | None = None
    match: str | None = None
    screen: Screen = None
