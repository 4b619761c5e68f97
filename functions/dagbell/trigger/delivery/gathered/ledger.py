"""The windows' items in DynamoDB. They hold record IDs and pieces of them, and no more.

| Key         | Holds                           | Changes                             |
|-------------|---------------------------------|-------------------------------------|
| claim#CHUNK | the window that took the chunk  | never                               |
| key#HASH    | the name of a key's last window | when the next one opens             |
| window#NAME | the window, with its last IDs   | from one version to the next, whole |
| page#NAME#N | some of its earlier IDs         | to nothing, when the window ends    |
| turn#HASH   | who last asked for a key's run  | from one version to the next        |

A write costs as much as its whole item, so the pages keep a large window cheap to add to.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dagbell.contract.tables import CLOSES_AT, KEY, UNFINISHED_INDEX
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.runs import compact_json, json_size
from dagbell.core.stored import StoredFields
from dagbell.trigger.common.dynamodb import (
    HOLDER_LIFE,
    MESSAGE_LIFE,
    Condition,
    Item,
    Table,
    if_still,
)
from dagbell.trigger.delivery.gathered.window import State, Turn, Window

LastWindows = dict[str, tuple[str, Window | None]]

_STORED = StoredFields(
    Window,
    "name key version state record_ids has_until missing deadline closes_at had_grace after "
    "run_id reason detail letter_at pages",
)
# 0.2.0 fails on a field that it does not know, and reads windows while a deployment replaces it. So
# these are attributes of the item. `pages` is not, as 0.2.0 must never run a window without them.
_ATTRIBUTES = (
    "filled_at",
    "place",
    "aside_until",
    "stalled_at",
    "min_ids",
    "completed_at",
    "join",
    "was_full",
)
_TURN = StoredFields(Turn, "window version place taken_at held_until")
_PAGE_BYTES = 4000  # At least. All of a window's pages then fit one transaction.
_WINDOW = "window#"
_MAX_TRANSACTION_BYTES = 3_000_000  # DynamoDB allows 4 MB, and storing JSON as text adds some.
_TRIES_AGAINST_OTHER_WRITERS = 20
_WINDOWS_PER_PAGE = 100
# Each change of an open window's time in the index costs two writes, so it moves in steps.
_SECONDS_PER_STEP_IN_THE_INDEX = 900


@dataclass(frozen=True, slots=True)
class Addition:
    """One key's part of a transaction."""

    key_hash: str
    pointer: str | None  # The name of the key's last window, as it was read.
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

    def claim(self, windows_by_chunk: Mapping[str, str]) -> None:
        claims = {
            chunk: self.table.item(f"claim#{chunk}", MESSAGE_LIFE, window=window)
            for chunk, window in windows_by_chunk.items()
        }
        list(self.table.insert(claims))

    def heads(self, names: Iterable[str]) -> dict[str, Window]:
        """Windows without the IDs in their pages. They are only for looking at."""
        found = self.table.get_many(_WINDOW, names)
        return {name: _window_in(item) for name, item in found.items()}

    def windows(self, names: Iterable[str]) -> dict[str, Window]:
        return self._whole(self.heads(names))

    def last_windows(self, key_hashes: Iterable[str]) -> LastWindows:
        """Each key's pointer, with its window unless that has expired. An open one is whole."""
        pointers = {k: v["window"] for k, v in self.table.get_many("key#", key_hashes).items()}
        heads = self.heads(pointers.values())
        are_open = {name: each for name, each in heads.items() if each.state is State.OPEN}
        found = {name: each for name, each in heads.items() if name not in are_open}
        found |= self._whole(are_open)
        just_ended = self.heads(heads.keys() - found.keys())
        found |= {name: each for name, each in just_ended.items() if each.state is State.ENDED}
        return {key: (name, found.get(name)) for key, name in pointers.items()}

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
            put = self._next_version(changed)
            blanks: list[tuple[Item, Condition]] = [
                (self.table.item(f"page#{window.name}#{number}", life=0), {})
                for number in range(changed.pages, window.pages)
            ]
            if self.table.put_groups({"": [put, *blanks]}):
                return replace(changed, version=changed.version + 1)
            window = self.windows([window.name]).get(window.name, window)
        raise DeferError(Defer.CLAIMED)

    def put(self, window: Window) -> bool:
        """Store its next version, unless another worker was quicker."""
        return self.table.put(*self._next_version(window))

    def turn(self, key_hash: str) -> Turn | None:
        item = self.table.get_many("turn#", [key_hash]).get(key_hash)
        return _TURN.read(item) if item else None

    def pass_turn(self, key_hash: str, turn: Turn) -> Turn | None:
        """Returns it as stored, or None if the key's turn is no longer of the same version."""
        put = self.table.next_version(f"turn#{key_hash}", turn.version, _TURN.of(turn))
        return replace(turn, version=turn.version + 1) if self.table.put(*put) else None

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

    def _whole(self, heads: dict[str, Window]) -> dict[str, Window]:
        """Leaves out a window whose pages have gone, which means that it has just ended."""
        names = {name: [f"{name}#{n}" for n in range(each.pages)] for name, each in heads.items()}
        found = self.table.get_many("page#", (page for own in names.values() for page in own))
        whole = {}
        for name, head in heads.items():
            if all(pages := [found.get(page, {}).get("record_ids", "") for page in names[name]]):
                paged = [each for page in pages for each in json.loads(page)]
                whole[name] = replace(
                    head, record_ids=(*paged, *head.record_ids), paged_ids=len(paged)
                )
        return whole

    def _puts_of(self, addition: Addition) -> Iterator[tuple[Item, Condition]]:
        window, name = addition.window, addition.window.name
        unpaged = window.record_ids[window.paged_ids :]
        if sum(map(json_size, unpaged)) > _PAGE_BYTES:
            # A page is not written again, so it must outlast all the changes to its window.
            key, life = f"page#{name}#{window.pages}", 2 * HOLDER_LIFE
            yield self.table.item(key, life, record_ids=compact_json(unpaged)), {}
            window = replace(window, pages=window.pages + 1, paged_ids=len(window.record_ids))
        yield self._next_version(window)
        if addition.opens:
            pointer = self.table.item(f"key#{addition.key_hash}", HOLDER_LIFE, window=name)
            yield pointer, if_still("window", addition.pointer)

    def _next_version(self, window: Window) -> tuple[Item, Condition]:
        unpaged = window.record_ids[window.paged_ids :]
        fields = _STORED.of(replace(window, version=window.version + 1, record_ids=unpaged))
        if not window.pages:
            del fields["pages"]
        item: Item = {name: value for name in _ATTRIBUTES if (value := getattr(window, name))}
        item["window"] = compact_json(fields)
        if window.newest:
            item["newest"] = " ".join(window.newest)
        if window.state is State.OPEN:
            step = _SECONDS_PER_STEP_IN_THE_INDEX
            item[CLOSES_AT] = int(min(math.ceil(window.closes_at / step) * step, window.deadline))
        elif window.state is not State.ENDED:
            item[CLOSES_AT] = int(window.closes_at)
        return self.table.next_version(_WINDOW + window.name, window.version, item)


def _name_in(entry: Item) -> str:
    return str(entry[KEY]).removeprefix(_WINDOW)


def _window_in(item: Item) -> Window:
    read = _STORED.read(json.loads(item["window"]))
    record_ids, missing = tuple(read.record_ids), tuple(read.missing)
    read = replace(read, **{name: item[name] for name in _ATTRIBUTES if name in item})
    state, newest = State(read.state), tuple(item.get("newest", "").split())
    return replace(read, state=state, record_ids=record_ids, missing=missing, newest=newest)
