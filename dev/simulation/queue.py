"""A queue and its dead-letter queue in memory, with the calls that a function and a poller make.

A standard queue hands out its visible messages at random, which is worse than SQS's rough order.
"""

import heapq
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from dagbell.sqs.dead_letters import GROUP_ATTRIBUTE
from dagbell.sqs.messages import FIRST_ID_ATTRIBUTE

Json = dict[str, Any]

_VISIBILITY_SECONDS = 360


@dataclass(slots=True)
class Stored:
    body: str
    group: str | None
    sent_at: float
    first_id: str | None = None
    visible_at: float = 0
    receives: int = 0


class MemoryQueue:
    def __init__(
        self, clock: Callable[[], float], chance: random.Random, max_receives: int
    ) -> None:
        self.messages: dict[str, Stored] = {}
        self.dead_letters: list[Stored] = []
        self.ever_dead: set[str] = set()
        self.receives = 0
        self._clock = clock
        self._chance = chance
        self._max_receives = max_receives
        self._numbers = count()
        self._hidden: list[tuple[float, str]] = []
        self._visible: list[str] = []
        self._groups: defaultdict[str, dict[str, Stored]] = defaultdict(dict)

    def send(self, body: str, group: str | None = None, first_id: str | None = None) -> None:
        key = f"message-{next(self._numbers)}"
        self.messages[key] = message = Stored(body, group, self._clock(), first_id)
        if group:
            self._groups[group][key] = message
        self.hide(key, 0)

    def receive(self, limit: int) -> list[Json]:
        while self._hidden and self._hidden[0][0] <= self._clock():
            self._visible.append(heapq.heappop(self._hidden)[1])
        records: list[Json] = []
        while self._visible and len(records) < limit:
            place = self._chance.randrange(len(self._visible))
            self._visible[place], self._visible[-1] = self._visible[-1], self._visible[place]
            for key in self._ready_with(self._visible.pop())[: limit - len(records)]:
                if self.messages[key].receives < self._max_receives:
                    records.append(self._hand_out(key))
                else:
                    message = self.messages[key]
                    self._bury(message.body, message.group, message.first_id or key)
                    self.delete(key)
        return records

    def hide(self, key: str, seconds: float) -> None:
        if message := self.messages.get(key):
            message.visible_at = self._clock() + seconds
            heapq.heappush(self._hidden, (message.visible_at, key))

    def delete(self, key: str) -> None:
        message = self.messages.pop(key, None)
        if message and message.group:
            del self._groups[message.group][key]
            if rest := self._groups[message.group]:
                self._visible.append(next(iter(rest)))

    def change_message_visibility_batch(self, **request: Sequence[Mapping[str, Any]]) -> Json:
        for entry in request["Entries"]:
            self.hide(entry["ReceiptHandle"], entry["VisibilityTimeout"])
        return {"Successful": request["Entries"]}

    def send_message_batch(self, **request: Sequence[Mapping[str, Any]]) -> Json:
        """The function sends only dead letters."""
        for entry in request["Entries"]:
            texts = {name: each["StringValue"] for name, each in entry["MessageAttributes"].items()}
            self._bury(entry["MessageBody"], texts.get(GROUP_ATTRIBUTE), texts[FIRST_ID_ATTRIBUTE])
        return {"Successful": request["Entries"]}

    def list_queue_tags(self, **_: object) -> Json:
        return {}

    def _bury(self, body: str, group: str | None, first_id: str) -> None:
        self.dead_letters.append(Stored(body, group, self._clock(), first_id))
        self.ever_dead.add(body)

    def _ready_with(self, key: str) -> list[str]:
        """The message, or its whole FIFO group, unless any of that is hidden."""
        message = self.messages.get(key)
        if message is None:
            return []
        together = self._groups[message.group] if message.group else {key: message}
        is_hidden = any(each.visible_at > self._clock() for each in together.values())
        return [] if is_hidden else list(together)

    def _hand_out(self, key: str) -> Json:
        message = self.messages[key]
        message.receives += 1
        self.receives += 1
        self.hide(key, _VISIBILITY_SECONDS)
        first_id = {"dataType": "String", "stringValue": message.first_id}
        return {
            "messageId": key,
            "receiptHandle": key,
            "body": message.body,
            "attributes": {
                "SentTimestamp": str(int(message.sent_at * 1000)),
                "ApproximateReceiveCount": str(message.receives),
                "MessageGroupId": message.group,
            },
            "messageAttributes": {FIRST_ID_ATTRIBUTE: first_id} if message.first_id else {},
        }
