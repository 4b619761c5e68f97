"""What the gateway looks at and repairs, in terms that know nothing of SQS or Spanner."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class ShownIds:
    """The IDs that masking lets through. No others can select, or a guess would reveal them."""

    records: Sequence[str] = ()
    events: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    id: str
    reason: str
    age_seconds: int
    # The target uses this to release the item, or to continue reading after it.
    handle: str = field(repr=False)
    masked: Callable[[], Mapping[str, Any]] = field(repr=False)
    shown_ids: Callable[[], ShownIds] = field(default=ShownIds, repr=False)
    version: str = ""  # Set only for items that can change, such as outbox rows.

    @property
    def exact_id(self) -> str:
        """The ID with its version. Plans store this, so that they skip items that have changed."""
        return self.id + self.version


class Target(Protocol):
    def count(self) -> int:
        """About how many items there are, held or not."""

    def take(self, after: str | None) -> Sequence[Item]:
        """The next few items after this handle, or none at the end. Taking may hide them."""

    def act(self, action: str, items: Sequence[Item], **sets: str | int) -> dict[str, str]:
        """Act on items of the last `take`. Returns an error code for each that stays as it was."""

    def release(self, handles: Sequence[str]) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """An item must meet every part that is set."""

    ids: Sequence[str] = ()
    records: Sequence[str] = ()
    events: Sequence[str] = ()
    reasons: Sequence[str] = ()
    older_than: int = 0
    newer_than: int = 0

    @property
    def is_everything(self) -> bool:
        return not any(astuple(self))

    def has(self, item: Item) -> bool:
        return (
            (not self.ids or item.id in self.ids)
            and (not self.reasons or item.reason in self.reasons)
            and item.age_seconds >= self.older_than
            and (not self.newer_than or item.age_seconds < self.newer_than)
            and (not (self.records or self.events) or self._names_one_of(item.shown_ids()))
        )

    def _names_one_of(self, shown: ShownIds) -> bool:
        pairs = ((self.records, shown.records), (self.events, shown.events))
        return all(not set(wanted).isdisjoint(held) for wanted, held in pairs if wanted)


@dataclass
class Tally:
    """What a sweep has found so far."""

    seen: int = 0
    count: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    oldest_seconds: int = 0
    samples: list[Mapping[str, Any]] = field(default_factory=list)
    failures: dict[str, int] = field(default_factory=dict)

    def add(self, items: Sequence[Item]) -> None:
        self.count += len(items)
        self.reasons = dict(Counter(self.reasons) + Counter(item.reason for item in items))
        self.oldest_seconds = max([self.oldest_seconds, *(item.age_seconds for item in items)])
