"""Remembers which expected IDs have come, and judges each deadline by that.

The items are beside the workflow's notes. Their keys are hashes, and they hold no record ID.

| Key            | Holds                                                                  |
|----------------|------------------------------------------------------------------------|
| came#HASH      | when an ID first came. One without a date has one for each deadline    |
| came-last#HASH | for such an ID, the latest of those times, and a hash of its event     |
| excused#HASH   | when a person ended the wait for an ID, and why                        |
| deadlines      | the `Progress` of the watch                                            |
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import takewhile
from typing import NamedTuple

from dagbell.contract.answers import ExpectedId
from dagbell.core.batching import batches
from dagbell.core.runs import compact_json, digest
from dagbell.core.stored import StoredFields
from dagbell.reading.deadlines import Deadlines, Expectation
from dagbell.reading.rules import Expecting
from dagbell.trigger.common.dynamodb import ITEMS_PER_REQUEST, Item, only_if
from dagbell.trigger.common.services import Services

DAY = 86_400
SECONDS_MISSED = 28 * DAY  # After this long, nobody is paged for an ID any more.

_LIFE = 400 * DAY  # A yearly file can come months before its deadline.
_IDS_AT_ONCE = 2000
_PROGRESS_KEY = "deadlines"
_BEFORE_THE_DEPLOYMENT = "It could have come before dagbell expected it."


class Coming(NamedTuple):
    record_id: str
    event_id: str
    at: float
    is_news: bool  # A redrive or a replay is not.


@dataclass(frozen=True, kw_only=True)
class Progress:
    version: int = 0
    day: int = 0  # It has the item written daily, so that the item does not expire.
    since: Mapping[str, float] = field(default_factory=dict)  # When each series was first expected.
    settled_until: float = 0  # Nothing is missing for any deadline up to this time.
    told_until: float = 0  # The topic has heard of each miss up to this time.


@dataclass(frozen=True, slots=True)
class Judgement:
    ids: list[ExpectedId]
    last_due: float  # Of the deadlines that were judged.
    is_whole: bool  # If not, there are later ones too.

    @property
    def missing(self) -> list[ExpectedId]:
        return [each for each in self.ids if each.state == "missing"]


_PROGRESS = StoredFields(Progress, "day since settled_until told_until")


class Expected:
    """Each call raises `DeferError` if the table is out of reach."""

    def __init__(self, services: Services, rules: Expecting) -> None:
        self.deadlines = Deadlines(rules, services.settings.shaping.zone)
        self._table = services.notes.table
        self._next_due = cache(lambda time: next(self.deadlines.times_after(time)))

    def note(self, comings: Iterable[Coming]) -> None:
        first: dict[str, Coming] = {}
        last_key_of: dict[str, str] = {}
        for each in sorted(comings, key=lambda each: each.at):
            for wanted, is_dated in self.deadlines.met_by(each.record_id):
                if is_dated:
                    first.setdefault(_came_key(wanted, None), each)
                elif each.is_news:
                    key = _came_key(wanted, self._next_due(each.at // 60 * 60))
                    first.setdefault(key, each)
                    last_key_of[key] = _last_key(wanted)
        stored = self._table.get_many("", {*first, *last_key_of.values()})
        for key, each in first.items():
            if key in stored and stored[key]["came_at"] <= each.at:
                continue
            if last_key := last_key_of.get(key):
                event, last = digest(each.event_id, each.record_id), stored.get(last_key, {})
                if last.get("event") == event and last["came_at"] < each.at:
                    continue
                self._put_time(last_key, each.at, if_stored_is="<", event=event)
            self._put_time(key, each.at, if_stored_is=">")

    def excuse(self, wanted: str, why: str) -> None:
        table = self._table
        table.put(table.item(_excuse_key(wanted), _LIFE, excused_at=table.clock(), why=why))

    def progress(self) -> Progress:
        item = self._table.get_many("", [_PROGRESS_KEY]).get(_PROGRESS_KEY)
        if not item:
            return Progress(settled_until=self._table.clock(), told_until=self._table.clock())
        return replace(_PROGRESS.read(json.loads(item["progress"])), version=item["version"])

    def store(self, progress: Progress) -> bool:
        """Returns False if another watch has stored its own since this one was read."""
        fields = {"progress": compact_json(_PROGRESS.of(progress))}
        return self._table.put(*self._table.next_version(_PROGRESS_KEY, progress.version, fields))

    def judge(self, since: Mapping[str, float], after: float, until: float) -> Judgement:
        """The deadlines between those times, or as many of the first as can be read at once."""
        expected: list[Expectation] = []
        last_due, is_whole = after, True
        after = max(after, min(since.values(), default=until))
        for due in takewhile(lambda each: each <= until, self.deadlines.times_after(after)):
            if not (is_whole := len(expected) < _IDS_AT_ONCE):
                break
            own = self.deadlines.expected_at(due)
            expected += (each for each in own if due > since.get(each.series, until))
            last_due = due
        judged = []
        for each, items in self._with_items(expected):
            began = since[each.series]
            is_early = each.due == self._next_due(began) or (each.named_at or began) < began
            judged.append(self._verdict(each, items, could_be_early=is_early))
        return Judgement(judged, last_due, is_whole)

    def _with_items(
        self, expected: Sequence[Expectation]
    ) -> Iterator[tuple[Expectation, Mapping[str, Item]]]:
        for some in batches(expected, max_count=ITEMS_PER_REQUEST):
            items = self._table.get_many("", map(_key_of, some))
            unmet = [each for each in some if _key_of(each) not in items]
            others = [_excuse_key(each.wanted) for each in unmet]
            others += (_last_key(each.wanted) for each in unmet if each.named_at is None)
            items |= self._table.get_many("", others)
            yield from ((each, items) for each in some)

    def _verdict(
        self, each: Expectation, items: Mapping[str, Item], *, could_be_early: bool
    ) -> ExpectedId:
        verdict = partial(ExpectedId, due=each.due, id=each.wanted)
        if came := items.get(_key_of(each)):
            came_at = came["came_at"]
            return verdict(state="on_time" if came_at <= each.due else "late", came_at=came_at)
        last_at = items.get(_last_key(each.wanted), {}).get("came_at", 0)
        if last_at and self._next_due(last_at) == each.due:  # A holiday was added after it came.
            return verdict(state="on_time", came_at=last_at)
        if could_be_early:
            return verdict(state="excused", why=_BEFORE_THE_DEPLOYMENT)
        # An ID without a date is wanted again and again, so an excuse holds only for the past.
        excuse = items.get(_excuse_key(each.wanted))
        if excuse and (each.named_at is not None or excuse["excused_at"] >= each.due):
            return verdict(state="excused", why=excuse["why"])
        return verdict(state="late" if last_at >= each.due else "missing")

    def _put_time(self, key: str, came_at: float, *, if_stored_is: str, **more: str) -> None:
        condition = only_if(f"attribute_not_exists(#key) OR came_at {if_stored_is} :at", at=came_at)
        self._table.put(self._table.item(key, _LIFE, came_at=came_at, **more), condition)


def _key_of(each: Expectation) -> str:
    return _came_key(each.wanted, each.due if each.named_at is None else None)


def _came_key(wanted: str, due: float | None) -> str:
    return f"came#{digest(wanted, due and int(due))}"


def _last_key(wanted: str) -> str:
    return f"came-last#{digest(wanted)}"


def _excuse_key(wanted: str) -> str:
    return f"excused#{digest(wanted)}"
