"""Keeps new messages from overtaking old ones that a full backlog has sent back to the queue.

SQS hands out deferred messages in no useful order. So the functions share a note of the oldest one
that waits, and much younger messages give way to it.
"""

import math
from collections.abc import Callable, Sequence

from dagbell.core.deferrals import Defer
from dagbell.sqs.backoff import delay_seconds
from dagbell.trigger.common.notes import Note, Notes
from dagbell.trigger.common.outcomes import Verdict

_KEY = "oldest-waiting"
_SECONDS_BETWEEN_READS = 10
# A message counts as one of the oldest from this share of the oldest one's age. A wider band keeps
# more messages ready to take a free place, and a narrower one is fairer.
_SHARE_OF_OLDEST_AGE = 0.9
_SLACK_SECONDS = 60


class OldestFirst:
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

    def note_waiting(self, verdicts: Sequence[Verdict]) -> None:
        behind = [v for v in verdicts if v.failure and v.failure.reason is Defer.BACKLOG_FULL]
        if not behind:
            return
        sent_at = min(each.message.sent_at for each in behind)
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
