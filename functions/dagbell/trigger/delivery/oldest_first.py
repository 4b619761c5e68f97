"""Keeps new messages from overtaking old ones that a full backlog has sent back to the queue.

SQS hands out deferred messages in no useful order. So the functions share a note of the oldest one
that waits, and much younger messages give way to it.
"""

import math
from collections.abc import Callable

from dagbell.sqs.backoff import delay_seconds
from dagbell.trigger.common.notes import Note, Notes

_KEY = "oldest-waiting"
_SECONDS_BETWEEN_READS = 10
# A message counts as one of the oldest from this share of the oldest one's age. A wider band keeps
# more messages ready to take a free place, and a narrower one is fairer.
_SHARE_OF_OLDEST_AGE = 0.9
_SLACK_SECONDS = 60


class Seniority:
    def __init__(self, notes: Notes, clock: Callable[[], float]) -> None:
        self._notes = notes
        self._clock = clock
        self._note: Note | None = None
        self._read_at = -math.inf

    def must_give_way(self, sent_at: float) -> bool:
        now, oldest = self._clock(), self._oldest()
        return (
            oldest is not None
            and now - sent_at + _SLACK_SECONDS < (now - oldest["sent_at"]) * _SHARE_OF_OLDEST_AGE
        )

    def note_waiting(self, sent_at: float) -> None:
        now, oldest = self._clock(), self._oldest()
        if oldest is None or sent_at <= oldest["sent_at"]:
            # If the message is still waiting by then, it has come back and renewed the note.
            until = now + delay_seconds(now - sent_at, jitter=0) + _SLACK_SECONDS
            self._note = {"sent_at": sent_at, "until": until}
            self._notes.write(_KEY, self._note)

    def _oldest(self) -> Note | None:
        if self._clock() - self._read_at >= _SECONDS_BETWEEN_READS:
            self._note, self._read_at = self._notes.read([_KEY]).get(_KEY), self._clock()
        return self._note if self._note and self._clock() < self._note["until"] else None
