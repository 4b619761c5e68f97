"""Small notes that a workflow's functions leave for each other, in DynamoDB.

Trouble with the table never fails a message. The function then makes do with the notes that it
wrote itself, so a large message resumes less well and old messages can be overtaken.
"""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from dagbell.core.deferrals import Defer, DeferError
from dagbell.trigger.common.dynamodb import MESSAGE_LIFE, Table
from dagbell.trigger.common.telemetry import Telemetry

Note = Mapping[str, Any]

_NOTES_IN_MEMORY = 100
_PAUSE_SECONDS = 60  # A table that is out of reach costs seconds for each call.
_ADVICE = "Large messages resume less well. Check that the function can reach DynamoDB."


class Notes:
    def __init__(self, table: Table, telemetry: Telemetry, clock: Callable[[], float]) -> None:
        self.table = table
        self._telemetry = telemetry
        self._clock = clock
        self._own: dict[str, Note] = {}
        self._paused_until = -math.inf

    def read(self, keys: Collection[str]) -> dict[str, Note]:
        """A note that cannot be read costs neither the others nor the next write."""
        stored: dict[str, Note] = {}
        self._attempt(lambda: stored.update(read_notes(self.table, keys)))
        if stored:
            self._paused_until = -math.inf
        return {key: self._own[key] for key in keys if key in self._own} | stored

    def write(self, key: str, note: Note) -> None:
        self._own.pop(key, None)
        self._own[key] = note
        if len(self._own) > _NOTES_IN_MEMORY:
            del self._own[next(iter(self._own))]
        self._attempt(
            lambda: self.table.put(self.table.item(key, MESSAGE_LIFE, note=json.dumps(note)))
        )

    def _attempt(self, call: Callable[[], object]) -> None:
        if not self.table.name or self._clock() < self._paused_until:
            return
        try:
            call()
        except DeferError as error:
            if error.reason is not Defer.OUT_OF_TIME:
                self._paused_until = self._clock() + _PAUSE_SECONDS
                self._telemetry.warn("notes_unavailable", _ADVICE, detail=error.detail)


def read_notes(table: Table, keys: Collection[str]) -> Iterator[tuple[str, Note]]:
    return ((key, json.loads(item["note"])) for key, item in table.get_each("", keys))
