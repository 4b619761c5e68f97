"""Lets a message of many chunks carry on where its last delivery stopped, packed or not.

A message that stays in its queue gets a bookmark, which says which of its chunks have their runs
and which were refused. Bookmarks only save work. If one is lost, the chunks are tried again, and
those that have run are recognised as repeats.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dagbell.core.reasons import Reject
from dagbell.core.runs import digest
from dagbell.trigger.common.notes import Notes
from dagbell.trigger.common.outcomes import Deferred, Outcome, Rejected
from dagbell.trigger.delivery.chunks import Chunk, Deliver, Outcomes, starting_elsewhere
from dagbell.trigger.delivery.starter import RunStarter

_WAITING, _DONE, _REFUSED = b".dr"


class _Bookmark:
    """One message's chunks, with a mark for each."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.message = chunks[0].message
        # The key changes with any setting that changes the chunks, and survives a redrive. A
        # producer's second copy has its own, or the two would keep undoing each other's refusals.
        self.key = digest(self.message.first_id, [each.key for each in chunks])
        self.has_moved = self.was_restored = False
        self._places = {chunk: place for place, chunk in enumerate(chunks)}
        self._marks = bytearray([_WAITING] * len(chunks))
        self._refusal = Rejected(Reject.PARAMS_REFUSED)
        self._moved_at_receive = 0

    @property
    def is_finished(self) -> bool:
        return _WAITING not in self._marks

    def waiting(self, *, fifo: bool) -> list[Chunk]:
        tries_in_vain = max(self.message.receive_count - 1 - self._moved_at_receive, 0)
        return starting_elsewhere(self._marked(_WAITING), 0 if fifo else tries_in_vain)

    def refusals(self) -> Outcomes:
        return [(each, self._refusal) for each in self._marked(_REFUSED)]

    def mark(self, chunk: Chunk, outcome: Outcome) -> None:
        if not isinstance(outcome, Deferred):
            self.has_moved = True
            self._marks[self._places[chunk]] = _DONE
        if isinstance(outcome, Rejected):
            self._refusal = outcome
            self._marks[self._places[chunk]] = _REFUSED

    def to_note(self) -> dict[str, object]:
        return {
            "marks": base64.b64encode(zlib.compress(self._marks)).decode(),
            "refusal": [self._refusal.reason, self._refusal.detail],
            "message_id": self.message.id,
            "receive_count": self.message.receive_count,
        }

    def restore(self, note: Mapping[str, Any]) -> None:
        self.was_restored = True
        self._marks = bytearray(zlib.decompress(base64.b64decode(note["marks"])))
        if note["message_id"] == self.message.id:
            code, detail = note["refusal"]
            self._refusal = Rejected(Reject(code), detail)
            self._moved_at_receive = note["receive_count"]
        else:  # It was redriven, so Airflow may now take what it refused.
            self._marks = self._marks.replace(bytes([_REFUSED]), bytes([_WAITING]))

    def _marked(self, mark: int) -> list[Chunk]:
        return [each for each, place in self._places.items() if self._marks[place] == mark]


def deliver_the_rest(
    chunks: Sequence[Chunk], deliver: Deliver, starter: RunStarter, notes: Notes, *, fifo: bool
) -> Outcomes:
    """Chunks that an earlier delivery finished get no outcome, as it has reported them."""
    by_message = defaultdict(list)
    for chunk in chunks:
        by_message[chunk.message.id].append(chunk)
    bookmarks = {key: _Bookmark(own) for key, own in by_message.items() if len(own) > 1}
    _restore(list(bookmarks.values()), notes)

    waiting = []
    for message_id, own in by_message.items():
        if bookmark := bookmarks.get(message_id):
            yield from bookmark.refusals()
        waiting += bookmark.waiting(fifo=fifo) if bookmark else own
    outcomes = list(deliver(waiting, starter))
    for chunk, outcome in outcomes:
        if bookmark := bookmarks.get(chunk.message.id):
            bookmark.mark(chunk, outcome)
    # Without a bookmark, repeats would look like progress at every delivery.
    moving = {key for key, each in bookmarks.items() if each.was_restored and each.has_moved}
    for chunk, outcome in outcomes:
        if isinstance(outcome, Deferred) and chunk.message.id in moving:
            yield chunk, replace(outcome, tried=False, retry_promptly=True)
        else:
            yield chunk, outcome

    for bookmark in bookmarks.values():
        if bookmark.has_moved and not bookmark.is_finished:
            notes.write(bookmark.key, bookmark.to_note())


def _restore(bookmarks: Sequence[_Bookmark], notes: Notes) -> None:
    returning = [each for each in bookmarks if each.message.is_returning]
    found = notes.read({each.key for each in returning})
    for bookmark in returning:
        if bookmark.key in found:
            bookmark.restore(found[bookmark.key])
