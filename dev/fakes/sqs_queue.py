"""One SQS queue as time passes: what is hidden, what is in flight, and what has expired.

A standard queue hands out its visible messages at random, which is worse than SQS's rough order.
"""

import heapq
import math
import random
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count, islice

from fakes.aws import Json

MAX_MESSAGE_BYTES = 1_048_576
MAX_HIDING_SECONDS = 12 * 3600  # Counted from the receive.

_DEDUPLICATION_SECONDS = 300


@dataclass(slots=True, eq=False)
class Stored:
    id: str
    body: str
    attributes: Json
    group: str | None
    sent_at: float
    visible_at: float = 0
    received_at: float = 0
    receives: int = 0

    @property
    def receipt(self) -> str:
        return f"{self.id}/{self.receives}"

    def text_of(self, attribute: str) -> str:
        return str(self.attributes.get(attribute, {}).get("StringValue", ""))


@dataclass(kw_only=True, eq=False)
class Queue:
    name: str
    clock: Callable[[], float]
    chance: random.Random
    visibility_seconds: int = 30
    retention_seconds: int = 14 * 86_400
    max_message_bytes: int = MAX_MESSAGE_BYTES
    max_in_flight: int = 120_000
    dead_letters: "Queue | None" = None
    max_receives: float = math.inf
    tags: dict[str, str] = field(default_factory=dict)
    on_added: Callable[[Stored], object] = lambda _: None
    on_removed: Callable[[Stored], object] = lambda _: None
    on_change: Callable[[], object] = lambda: None  # Something may be ready sooner than before.

    def __post_init__(self) -> None:
        self.messages: dict[str, Stored] = {}
        self.sent = self.receives = 0
        self.is_fifo = self.name.endswith(".fifo")
        self._numbers = count()
        self._hidden: list[tuple[float, str]] = []
        self._visible: list[str] = []
        self._in_flight: set[str] = set()
        self._by_age: list[tuple[float, str]] = []
        self._groups: defaultdict[str | None, deque[Stored]] = defaultdict(deque)
        self._seen_at: dict[str, float] = {}

    def send(
        self,
        body: str,
        group: str | None = None,
        *,
        attributes: Json | None = None,
        delay_seconds: float = 0,
        deduplication_id: str | None = None,
    ) -> None:
        now = self.clock()
        if deduplication_id:
            if now - self._seen_at.get(deduplication_id, -math.inf) < _DEDUPLICATION_SECONDS:
                return
            self._seen_at[deduplication_id] = now
        self.sent += 1
        key = f"{self.name}-{next(self._numbers)}"
        self._add(Stored(key, body, attributes or {}, group, now), delay_seconds)

    def receive(self, limit: int, max_bytes: float = math.inf) -> list[Stored]:
        """At the limit of messages in flight it gives nothing, as a long poll does."""
        self._catch_up()
        limit = min(limit, self.max_in_flight - len(self._in_flight))
        found: list[Stored] = []
        while self._visible and len(found) < limit:
            place = self.chance.randrange(len(self._visible))
            self._visible[place], self._visible[-1] = self._visible[-1], self._visible[place]
            for message in self._ready_with(self._visible.pop(), limit - len(found)):
                max_bytes -= len(message.body)
                if max_bytes < 0:
                    self._visible.append(message.id)
                    return found
                if self.dead_letters and message.receives >= self.max_receives:
                    self.remove(message.id)
                    self.dead_letters.take_over(message)
                else:
                    found.append(self._hand_out(message))
        return found

    def hide(self, receipt: str, seconds: float) -> str | None:
        """Returns the code of SQS's error, if there is one."""
        message, now = self._message_of(receipt), self.clock()
        if message is None:
            return "ReceiptHandleIsInvalid"
        if message.visible_at <= now:
            return "MessageNotInflight"
        if not 0 <= seconds <= MAX_HIDING_SECONDS - (now - message.received_at):
            return "InvalidParameterValue"
        self._show_after(message, seconds)
        return None

    def delete(self, receipt: str) -> None:
        """With the receipt of an earlier delivery, the call succeeds and deletes nothing."""
        if message := self._message_of(receipt):
            self.remove(message.id)

    def remove(self, key: str) -> None:
        message = self.messages.pop(key)
        self._in_flight.discard(key)
        if self.is_fifo:
            rest = self._groups[message.group]
            rest.remove(message)
            self._visible += [each.id for each in islice(rest, 1)]
        self.on_removed(message)
        self.on_change()

    def purge(self) -> None:
        for key in list(self.messages):
            self.remove(key)

    def take_over(self, message: Stored) -> None:
        """A standard queue's message keeps its age in the dead-letter queue."""
        sent_at = self.clock() if self.is_fifo else message.sent_at
        self._add(replace(message, sent_at=sent_at, receives=0), 0)

    def depth(self) -> tuple[int, int]:
        """How many messages are visible, and how many are in flight."""
        self._catch_up()
        now = self.clock()
        return sum(each.visible_at <= now for each in self.messages.values()), len(self._in_flight)

    def next_look_at(self) -> float:
        """No receive can find anything before this time."""
        if self._visible and len(self._in_flight) < self.max_in_flight:
            return self.clock()
        while self._hidden and not self._is_current(*self._hidden[0]):
            heapq.heappop(self._hidden)
        return self._hidden[0][0] if self._hidden else math.inf

    def _add(self, message: Stored, delay_seconds: float) -> None:
        self.messages[message.id] = message
        heapq.heappush(self._by_age, (message.sent_at, message.id))
        if self.is_fifo:
            self._groups[message.group].append(message)
        self.on_added(message)
        self._show_after(message, delay_seconds)

    def _show_after(self, message: Stored, seconds: float) -> None:
        message.visible_at = self.clock() + seconds
        heapq.heappush(self._hidden, (message.visible_at, message.id))
        self.on_change()

    def _catch_up(self) -> None:
        now = self.clock()
        while self._by_age and self._by_age[0][0] + self.retention_seconds <= now:
            if (key := heapq.heappop(self._by_age)[1]) in self.messages:
                self.remove(key)
        while self._hidden and self._hidden[0][0] <= now:
            due, key = heapq.heappop(self._hidden)
            if self._is_current(due, key):
                self._in_flight.discard(key)
                self._visible.append(key)

    def _is_current(self, visible_at: float, key: str) -> bool:
        return key in self.messages and self.messages[key].visible_at == visible_at

    def _ready_with(self, key: str, limit: int) -> list[Stored]:
        """The message, or the first of its FIFO group, unless any of the group is in flight."""
        message, now = self.messages.get(key), self.clock()
        if message is None:
            return []
        together = self._groups[message.group] if self.is_fifo else [message]
        is_hidden = any(each.visible_at > now for each in together)
        return [] if is_hidden else list(islice(together, limit))

    def _hand_out(self, message: Stored) -> Stored:
        message.receives += 1
        message.received_at = self.clock()
        self.receives += 1
        self._in_flight.add(message.id)
        self._show_after(message, self.visibility_seconds)
        return message

    def _message_of(self, receipt: str) -> Stored | None:
        message = self.messages.get(receipt.rpartition("/")[0])
        return message if message and message.receipt == receipt else None
