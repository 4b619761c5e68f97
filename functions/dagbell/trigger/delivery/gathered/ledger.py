"""The windows' items in DynamoDB. They hold record IDs and pieces of them, and no more.

| Key         | Holds                           | Changes                             |
|-------------|---------------------------------|-------------------------------------|
| claim#CHUNK | the window that took the chunk  | never                               |
| key#HASH    | the name of a key's last window | when the next one opens             |
| window#NAME | the window                      | from one version to the next, whole |
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dagbell.contract.tables import CLOSES_AT, KEY, UNFINISHED_INDEX
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import compact_json
from dagbell.core.stored import StoredFields
from dagbell.trigger.common.dynamodb import (
    HOLDER_LIFE,
    MESSAGE_LIFE,
    Condition,
    Item,
    Table,
    if_still,
)
from dagbell.trigger.delivery.gathered.window import State, Window

_STORED = StoredFields(
    Window,
    "name key version state record_ids has_until missing deadline closes_at had_grace after "
    "run_id reason detail letter_at",
)
_WINDOW = "window#"
_MAX_TRANSACTION_BYTES = 3_000_000  # DynamoDB allows 4 MB, and storing JSON as text adds some.
_TRIES_AGAINST_OTHER_WRITERS = 20
_WINDOWS_PER_PAGE = 100


@dataclass(frozen=True, slots=True)
class Addition:
    """One key's part of a transaction."""

    key_hash: str
    last: Window | None  # The key's last window, as it was read.
    window: Window  # That one changed, or a new one.
    chunks: Sequence[str]

    @property
    def opens(self) -> bool:
        return self.window.version == 0


@dataclass(frozen=True, slots=True)
class WindowLedger:
    table: Table

    def claims(self, chunks: Iterable[str]) -> dict[str, str]:
        """The name of the window that took each chunk, if one has."""
        return {key: item["window"] for key, item in self.table.get_many("claim#", chunks).items()}

    def windows(self, names: Iterable[str]) -> dict[str, Window]:
        found = self.table.get_many(_WINDOW, names)
        return {name: _window_in(item) for name, item in found.items()}

    def last_windows(self, key_hashes: Iterable[str]) -> dict[str, Window]:
        pointers = self.table.get_many("key#", key_hashes)
        found = self.windows(each["window"] for each in pointers.values())
        return {key: found[p["window"]] for key, p in pointers.items() if p["window"] in found}

    def add(self, additions: Sequence[Addition]) -> Iterator[str]:
        """Gives the keys' hashes that were written. Another worker got to the others first."""
        for some in batches(
            additions, max_size=_MAX_TRANSACTION_BYTES, size=lambda each: each.window.size
        ):
            yield from self.table.put_groups({a.key_hash: list(self._puts_of(a)) for a in some})

    def change(self, window: Window, decide: Callable[[Window], Window]) -> Window:
        """Store what `decide` makes of the window, asking again if another worker was quicker."""
        for _ in range(_TRIES_AGAINST_OTHER_WRITERS):
            if (changed := decide(window)) is window:
                return window
            if self.table.put(*self._next_version(changed)):
                return replace(changed, version=changed.version + 1)
            window = self.windows([window.name])[window.name]
        raise DeferError(Defer.CLAIMED)

    def unfinished(self, start: Item | None = None) -> Iterator[tuple[Window, Item]]:
        """The windows that have not ended, each with the place from which to go on after it."""
        for entries in self.table.scan(UNFINISHED_INDEX, start, Limit=_WINDOWS_PER_PAGE):
            found = self.windows(map(_name_in, entries))
            for entry in entries:
                if (window := found.get(_name_in(entry))) and window.state is not State.ENDED:
                    yield window, {name: entry[name] for name in (KEY, CLOSES_AT)}

    def overdue(self, before: float) -> Iterator[str]:
        """The names of the unfinished windows whose time came before this one."""
        pages = self.table.scan(
            UNFINISHED_INDEX,
            None,
            FilterExpression=f"{CLOSES_AT} < :before",
            ExpressionAttributeValues={":before": {"N": str(before)}},
        )
        return (_name_in(entry) for entries in pages for entry in entries)

    def _puts_of(self, addition: Addition) -> Iterator[tuple[Item, Condition]]:
        name, last = addition.window.name, addition.last
        yield self._next_version(addition.window)
        if addition.opens:
            # The pointer expires before the window that it names, so that window is never gone.
            pointer = self.table.item(f"key#{addition.key_hash}", MESSAGE_LIFE, window=name)
            yield pointer, if_still("window", last.name if last else None)
        for chunk in addition.chunks:
            claim = self.table.item(f"claim#{chunk}", MESSAGE_LIFE, window=name)
            yield claim, if_still("window", None)

    def _next_version(self, window: Window) -> tuple[Item, Condition]:
        version = window.version + 1
        fields = compact_json(_STORED.of(replace(window, version=version)))
        item = self.table.item(_WINDOW + window.name, HOLDER_LIFE, version=version, window=fields)
        if window.state is not State.ENDED:
            item[CLOSES_AT] = int(window.closes_at)
        return item, if_still("version", window.version or None)


def _name_in(entry: Item) -> str:
    return str(entry[KEY]).removeprefix(_WINDOW)


def _window_in(item: Item) -> Window:
    read = _STORED.read(json.loads(item["window"]))
    record_ids, missing = tuple(read.record_ids), tuple(read.missing)
    return replace(read, state=State(read.state), record_ids=record_ids, missing=missing)
