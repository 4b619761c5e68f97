"""The windows' items in DynamoDB. They hold record IDs and pieces of them, and no more.

| Key         | Holds                           | Changes                             |
|-------------|---------------------------------|-------------------------------------|
| claim#CHUNK | the window that took the chunk  | never                               |
| key#HASH    | the name of a key's last window | when the next one opens             |
| window#NAME | the window                      | from one version to the next, whole |
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from dagbell.contract.tables import CLOSES_AT, KEY, UNFINISHED_INDEX
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.trigger.common.dynamodb import (
    CLAIM_LIFE,
    HOLDER_LIFE,
    IF_ABSENT,
    TRIES,
    Condition,
    Item,
    Table,
    calling_dynamodb,
    if_still,
)
from dagbell.trigger.delivery.gathered.window import State, Window

_WINDOW = "window#"
_MAX_TRANSACTION_BYTES = 3_000_000  # DynamoDB allows 4 MB, and storing JSON as text adds some.
_TRIES_AGAINST_JOINERS = 20
_WINDOWS_PER_PAGE = 100

Place = dict[str, Any]  # An entry of the index of unfinished windows.


@dataclass(frozen=True, slots=True)
class Joining:
    """One key's part of a transaction."""

    key_hash: str
    last: Window | None  # The key's last window, as it was read.
    window: Window  # That one changed, or a new one.
    chunks: Sequence[str]

    @property
    def opens(self) -> bool:
        return self.window.version == 0


class WindowLedger(Table):
    def claims(self, chunks: Iterable[str]) -> dict[str, str]:
        """The name of the window that took each chunk, if one has."""
        return {key: item["window"]["S"] for key, item in self._get_many("claim#", chunks).items()}

    def windows(self, names: Iterable[str]) -> dict[str, Window]:
        return {name: _window_in(item) for name, item in self._get_many(_WINDOW, names).items()}

    def last_windows(self, key_hashes: Iterable[str]) -> dict[str, Window]:
        names = {
            key: item["window"]["S"] for key, item in self._get_many("key#", key_hashes).items()
        }
        found = self.windows(names.values())
        return {key: found[name] for key, name in names.items() if name in found}

    def join(self, joinings: Sequence[Joining]) -> Iterator[Joining]:
        """Gives those that were written. Another worker got to the others first."""
        for some in batches(
            joinings, max_size=_MAX_TRANSACTION_BYTES, size=lambda j: j.window.size
        ):
            yield from self._join_together(some)

    def change(self, window: Window, decide: Callable[[Window], Window]) -> Window:
        """Store what `decide` makes of the window, asking again if another worker was quicker."""
        for _ in range(_TRIES_AGAINST_JOINERS):
            if (changed := decide(window)) is window:
                return window
            item, condition = self._next_version(changed)
            lost_race = self._client.exceptions.ConditionalCheckFailedException
            in_use = self._client.exceptions.TransactionConflictException
            with calling_dynamodb(self._deadline), suppress(lost_race, in_use):
                self._client.put_item(TableName=self._table, Item=item, **condition)
                return replace(changed, version=changed.version + 1)
            window = self.windows([window.name])[window.name]
        raise DeferError(Defer.CLAIMED)

    def unfinished(self, start: Place | None = None) -> Iterator[tuple[Window, Place]]:
        """The windows that have not ended, each with the place from which to go on after it."""
        for places in self._scan(start, Limit=_WINDOWS_PER_PAGE):
            found = self.windows(map(_name_at, places))
            for place in places:
                if (window := found.get(_name_at(place))) and window.state is not State.ENDED:
                    yield window, place

    def overdue(self, before: float) -> Iterator[str]:
        """The names of the unfinished windows whose time came before this one."""
        pages = self._scan(
            None,
            FilterExpression=f"{CLOSES_AT} < :before",
            ExpressionAttributeValues={":before": {"N": str(before)}},
        )
        return (_name_at(place) for places in pages for place in places)

    def _scan(self, start: Place | None, **options: Any) -> Iterator[list[Place]]:  # noqa: ANN401
        while True:
            options |= {"ExclusiveStartKey": start} if start else {}
            with calling_dynamodb(self._deadline):
                page = self._client.scan(
                    TableName=self._table, IndexName=UNFINISHED_INDEX, **options
                )
            yield [{name: item[name] for name in (KEY, CLOSES_AT)} for item in page["Items"]]
            if not (start := page.get("LastEvaluatedKey")):
                return

    def _join_together(self, joinings: list[Joining]) -> list[Joining]:
        # The keys share a transaction only to save round trips, so the losers are left out.
        for _ in range(TRIES):
            puts = [(each.key_hash, put) for each in joinings for put in self._puts_of(each)]
            losers = {puts[place][0] for place in self._put_together([put for _, put in puts])}
            joinings = [each for each in joinings if each.key_hash not in losers]
            if not (losers and joinings):
                return joinings
        return []

    def _puts_of(self, joining: Joining) -> Iterator[tuple[Item, Condition]]:
        name = {"S": joining.window.name}
        yield self._next_version(joining.window)
        if joining.opens:
            # It expires before the window that it names, so it never names one that is gone.
            pointer = self._item(f"key#{joining.key_hash}", CLAIM_LIFE, window=name)
            yield (
                pointer,
                if_still("window", {"S": joining.last.name}) if joining.last else IF_ABSENT,
            )
        for chunk in joining.chunks:
            yield self._item(f"claim#{chunk}", CLAIM_LIFE, window=name), IF_ABSENT

    def _next_version(self, window: Window) -> tuple[Item, Condition]:
        fields = vars(window) | {"version": window.version + 1}
        item = self._item(
            _WINDOW + window.name,
            HOLDER_LIFE,
            version={"N": str(window.version + 1)},
            window={"S": json.dumps(fields, separators=(",", ":"))},
        )
        if window.state is not State.ENDED:
            item[CLOSES_AT] = {"N": str(int(window.closes_at))}
        return item, if_still(
            "version", {"N": str(window.version)}
        ) if window.version else IF_ABSENT


def _name_at(place: Place) -> str:
    return str(place[KEY]["S"]).removeprefix(_WINDOW)


def _window_in(item: Item) -> Window:
    fields = json.loads(item["window"]["S"])
    lists = {name: tuple(fields[name]) for name in ("record_ids", "missing")}
    return Window(**fields | lists | {"state": State(fields["state"])})
