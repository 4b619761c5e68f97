"""Lets the gateway inspect and repair a workflow's dead letters.

It never purges a queue or starts an SQS move task, as those touch unreviewed messages.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from dagbell.contract.repairs import REDRIVE
from dagbell.contract.shared_settings import GatewayWorkflow
from dagbell.gateway.common.items import Item, Target
from dagbell.gateway.masking.messages import mask_message, shown_ids
from dagbell.gateway.sweeping.sweeps import HOLD_SECONDS
from dagbell.sqs.dead_letters import (
    MAX_QUEUED_BYTES,
    reason_of,
    redriven,
)
from dagbell.sqs.messages import Message
from dagbell.sqs.queue import Queue, Unconfirmed

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient


class DeadLetterTarget(Target):
    def __init__(
        self, sqs: "SQSClient", workflow: GatewayWorkflow, clock: Callable[[], float]
    ) -> None:
        self._sqs = sqs
        self._workflow = workflow
        self._clock = clock
        self._emptied = 0  # How many of the dead-letter queues have been read to the end.
        self._taken: dict[str, Message] = {}

    def count(self) -> int:
        return sum(queue.depth().total for queue in self._queues)

    def take(self, after: str | None) -> list[Item]:  # noqa: ARG002 (hidden messages do not repeat)
        while self._emptied < len(self._queues):
            received = self._queues[self._emptied].receive(hide_seconds=HOLD_SECONDS)
            self._taken = {message.id: message for message in received}
            if self._taken:
                return [self._item(message) for message in self._taken.values()]
            self._emptied += 1
        self._emptied = 0
        return []

    def act(self, action: str, items: Sequence[Item], **_: str | int) -> dict[str, str]:
        """A redriven message is deleted only once its queue has confirmed the copy."""
        messages = [self._taken[item.id] for item in items]
        failures = self._send_back(messages) if action == REDRIVE else {}
        receipts = {each.id: each.receipt for each in messages if each.id not in failures}
        return failures | _codes(self._queues[self._emptied].delete(receipts))

    def release(self, handles: Sequence[str]) -> None:
        receipts = defaultdict(list)
        for handle in handles:
            number, _, receipt = handle.partition(" ")
            receipts[min(int(number), len(self._queues) - 1)].append(receipt)
        for index, own_receipts in receipts.items():
            # An entry fails if its message is already visible again, which is what we want.
            self._queues[index].hide(dict.fromkeys(own_receipts, 0))

    def _item(self, message: Message) -> Item:
        return Item(
            id=message.id,
            reason=reason_of(message)[0],
            age_seconds=max(round(self._clock() - message.sent_at), 0),
            handle=f"{self._emptied} {message.receipt}",
            masked=partial(mask_message, message, self._workflow.rules),
            shown_ids=partial(shown_ids, message, self._workflow.rules),
        )

    def _send_back(self, messages: Sequence[Message]) -> dict[str, str]:
        copies = {each.id: redriven(each, fifo=self._main_queue.is_fifo) for each in messages}
        fitting = {key: copy for key, copy in copies.items() if copy.size <= MAX_QUEUED_BYTES}
        too_large = dict.fromkeys(copies.keys() - fitting.keys(), "TooLarge")
        return too_large | _codes(self._main_queue.send(fitting))

    @cached_property
    def _queues(self) -> list[Queue]:
        return [Queue.named(self._sqs, name) for name in self._workflow.dead_letter_queues]

    @cached_property
    def _main_queue(self) -> Queue:
        return Queue.named(self._sqs, self._workflow.queue)


def _codes(unconfirmed: Mapping[str, Unconfirmed]) -> dict[str, str]:
    return {message_id: why.code for message_id, why in unconfirmed.items()}
