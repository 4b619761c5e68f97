"""Adds an event to the outbox, inside the caller's own transaction."""

import json
import uuid
from collections.abc import Mapping
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING

from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.core.errors import ConfigError
from dagbell.outbox.sql import statement
from dagbell.reading.ids import id_text
from dagbell.sqs.publisher import RecordId, RecordIds, record_id_texts

if TYPE_CHECKING:
    from google.cloud.spanner_v1.transaction import Transaction

# The widths of the table's columns.
_EVENT_ID_LENGTH = 256
_WORKFLOW_LENGTH = 64


def enqueue(  # noqa: PLR0913
    transaction: "Transaction",
    workflow: str | uuid.UUID,
    record_ids: RecordIds,
    *,
    event_id: RecordId | None = None,
    delay: timedelta = timedelta(0),
    table: str = DEFAULT_OUTBOX_TABLE,
) -> str:
    """The event exists only if the transaction commits. Returns its ID, random unless given.

    An `event_id` that the workflow has already used fails the transaction, as a repeated key.
    """
    from dagbell.outbox.database import bound  # noqa: PLC0415 (it needs the spanner extra)

    if not isinstance(delay, timedelta) or delay < timedelta(0):
        raise ConfigError("The delay must be a timedelta, and not a negative one.")
    event_id = _text(uuid.uuid4() if event_id is None else event_id, "event ID", _EVENT_ID_LENGTH)
    values: Mapping[str, object] = {
        "event_id": event_id,
        "workflow": _text(workflow, "workflow", _WORKFLOW_LENGTH),
        "payload": json.dumps({"record_ids": record_id_texts(record_ids)}),
        "delay_ms": delay // timedelta(milliseconds=1),
    }
    sql = statement("enqueue", table)
    transaction.execute_update(sql, *bound(values))
    return event_id


def _text(value: object, what: str, max_length: int) -> str:
    """The value as a plain string, which is the only kind that Spanner's client binds."""
    plain = value.value if isinstance(value, Enum) else value
    text = id_text(str(plain) if isinstance(plain, uuid.UUID | str) else plain)
    if text is None or len(text) > max_length:
        raise ConfigError(
            f"The {what} must be an integer, a UUID or a string of 1 to {max_length} characters. "
            f"Got an invalid {type(value).__name__}."
        )
    return text
