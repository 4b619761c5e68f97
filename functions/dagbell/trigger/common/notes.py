"""Small notes that a workflow's functions leave for each other, in DynamoDB.

No guarantee rests on a note, so trouble with the table never fails a message. The function then
makes do with the notes that it wrote itself.
"""

import json
import math
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from dagbell.contract.settings import TriggerSettings
from dagbell.contract.tables import EXPIRY, KEY, notes_prefix
from dagbell.core.batching import batches
from dagbell.core.errors import AWS_ERRORS, error_code
from dagbell.core.timing import Deadline
from dagbell.trigger.common.telemetry import Telemetry

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Note = Mapping[str, Any]

_LIFE_SECONDS = 29 * 86_400  # A message can spend 14 days in each queue.
_KEYS_PER_REQUEST = 100
_NOTES_IN_MEMORY = 100
_PAUSE_SECONDS = 60  # A table that is out of reach costs seconds for each call.


class Notes:
    """Takes a function that makes the client, because most invocations need none."""

    def __init__(
        self,
        client: Callable[[], "DynamoDBClient"],
        settings: TriggerSettings,
        deadline: Deadline,
        telemetry: Telemetry,
        clock: Callable[[], float],
    ) -> None:
        self._client = client
        self._table = settings.notes_table or ""
        self._prefix = notes_prefix(settings.name, settings.workflow)
        self._deadline = deadline
        self._telemetry = telemetry
        self._clock = clock
        self._own: dict[str, Note] = {}
        self._paused_until = -math.inf

    @property
    def is_in_reach(self) -> bool:
        """False for a while after a call has failed."""
        has_time = self._deadline.seconds_left > 0
        return bool(self._table) and has_time and self._clock() >= self._paused_until

    def read(self, keys: Collection[str]) -> dict[str, Note]:
        found = {key: self._own[key] for key in keys if key in self._own}
        for some in batches(keys, max_count=_KEYS_PER_REQUEST):
            wanted = {"Keys": [{KEY: {"S": self._prefix + key}} for key in some]}
            request = {self._table: wanted | {"ConsistentRead": True}}
            reply = self._call("batch_get_item", RequestItems=request)
            for item in reply.get("Responses", {}).get(self._table, []):
                found[item[KEY]["S"].removeprefix(self._prefix)] = json.loads(item["note"]["S"])
        return found

    def write(self, key: str, note: Note) -> None:
        self._own.pop(key, None)
        self._own[key] = note
        if len(self._own) > _NOTES_IN_MEMORY:
            del self._own[next(iter(self._own))]
        item = {
            KEY: {"S": self._prefix + key},
            EXPIRY: {"N": str(int(self._clock()) + _LIFE_SECONDS)},
            "note": {"S": json.dumps(note)},
        }
        self._call("put_item", TableName=self._table, Item=item)

    def _call(self, operation: str, **request: object) -> Mapping[str, Any]:
        """The reply, which is empty if the call failed or could not be made."""
        if not self.is_in_reach:
            return {}
        try:
            return dict(getattr(self._client(), operation)(**request))
        except AWS_ERRORS as error:
            self._paused_until = self._clock() + _PAUSE_SECONDS
            advice = "Large messages resume less well. Check that the function can reach DynamoDB."
            self._telemetry.warn("notes_unavailable", advice, detail=error_code(error))
            return {}
