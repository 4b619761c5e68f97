"""A window's dead letter. It is an ordinary event, so a redrive gathers its IDs afresh."""

import json

from dagbell.core.reasons import Reject
from dagbell.sqs.dead_letters import dead_letter
from dagbell.sqs.messages import Message, Outgoing
from dagbell.trigger.delivery.gathered.window import Window


def letter_of(window: Window) -> Outgoing:
    """If it is sent twice, the event's ID makes the second a repeat."""
    message = Message(
        id=window.name,
        receipt="",
        body=json.dumps({"event_id": window.name, "record_ids": window.record_ids}),
        attributes={},
        group=None,
        sent_at=window.closes_at,
        receive_count=1,
    )
    return dead_letter(message, Reject(window.reason or ""), window.detail)
