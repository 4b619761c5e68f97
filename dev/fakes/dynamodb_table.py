"""One DynamoDB table as time passes: its index lags, and its items expire late."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from dagbell.contract.tables import EXPIRY, KEY
from fakes.aws import Json

_WRITE_UNITS_A_SECOND = 1000  # For one item.
_STALE_SECONDS = 1  # For this long, a read that is not consistent gives the item as it was.
_SECONDS_LATE_IN_EXPIRING = 2 * 86_400


class Table:
    """With `index`, a name and an attribute, it has a sparse index that holds only keys."""

    def __init__(self, clock: Callable[[], float], index: tuple[str, str] | None = None) -> None:
        self.items: dict[str, Json] = {}
        self.indexed: dict[str, Json] = {}  # What the index has once it has caught up.
        self.index_name, self._index_attribute = index or ("", "")
        self.index_lag_seconds = 1.0
        self.in_transaction_until: dict[str, float] = {}
        self._clock = clock
        self._index: dict[str, Json] = {}
        self._index_changes: deque[tuple[float, str, Json | None]] = deque()
        self._before: dict[str, tuple[float, Json | None]] = {}
        self._expiries: list[tuple[float, str]] = []
        self._units: dict[str, tuple[float, float]] = {}  # When they were counted, and how many.

    def read(self, key: str, *, is_consistent: bool = True) -> Json | None:
        self._expire()
        if not is_consistent:
            changed_at, before = self._before.get(key, (-math.inf, None))
            if self._clock() - changed_at < _STALE_SECONDS:
                return before
        return self.items.get(key)

    def write(self, key: str, item: Json | None) -> None:
        """None deletes the item."""
        self._before[key] = self._clock(), self.items.get(key)
        _set(self.items, key, item)
        if item and EXPIRY in item:
            heapq.heappush(self._expiries, (_deleted_at(item), key))
        name, entry = self._index_attribute, None
        if item and name and name in item:
            entry = {KEY: item[KEY], name: item[name]}
        if entry != self.indexed.get(key):
            _set(self.indexed, key, entry)
            self._index_changes.append((self._clock(), key, entry))

    def contents(self, *, of_index: bool) -> dict[str, Json]:
        self._expire()
        changes, shown_until = self._index_changes, self._clock() - self.index_lag_seconds
        while changes and changes[0][0] <= shown_until:
            _set(self._index, *changes.popleft()[1:])
        return self._index if of_index else self.items

    def spend(self, key: str, units: int) -> bool:
        """Whether the item had that many write units left. They come back evenly."""
        now = self._clock()
        counted_at, spent = self._units.get(key, (now, 0))
        spent = max(spent - (now - counted_at) * _WRITE_UNITS_A_SECOND, 0) + units
        if has_enough := spent <= _WRITE_UNITS_A_SECOND:
            self._units[key] = now, spent
        return has_enough

    def _expire(self) -> None:
        while self._expiries and self._expiries[0][0] <= self._clock():
            due, key = heapq.heappop(self._expiries)
            if EXPIRY in (item := self.items.get(key, {})) and _deleted_at(item) == due:
                self.write(key, None)


def size_of(item: Json) -> int:
    """Its bytes as DynamoDB counts them: those of the attributes' names and of their values."""
    return sum(len(name.encode()) + _size_of_value(value) for name, value in item.items())


def _size_of_value(value: dict[str, Any]) -> int:
    ((kind, content),) = value.items()
    match kind:
        case "S" | "B":
            return len(content.encode() if kind == "S" else content)
        case "N":
            return (len(content.replace(".", "").strip("-0")) + 1) // 2 + 1
        case "SS" | "NS" | "BS":
            return sum(_size_of_value({kind[0]: each}) for each in content)
        case "L":
            return 3 + len(content) + sum(map(_size_of_value, content))
        case "M":
            return 3 + len(content) + size_of(content)
    return 1


def _deleted_at(item: Json) -> float:
    return float(item[EXPIRY]["N"]) + _SECONDS_LATE_IN_EXPIRING


def _set(items: dict[str, Json], key: str, item: Json | None) -> None:
    if item is None:
        items.pop(key, None)
    else:
        items[key] = item
