"""Adds an event to the outbox, inside the caller's own transaction."""

import json
import uuid
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.core.errors import ConfigError
from dagbell.outbox.sql import statement
from dagbell.sqs.publisher import RecordIds, record_id_texts

if TYPE_CHECKING:
    from google.cloud.spanner_v1.transaction import Transaction


def enqueue(  # noqa: PLR0913
    transaction: "Transaction",
    workflow: str,
    record_ids: RecordIds,
    *,
    event_id: str | None = None,
    delay: timedelta = timedelta(0),
    table: str = DEFAULT_OUTBOX_TABLE,
) -> str:
    """The event exists only if the transaction commits. Returns its ID, random unless given.

    An `event_id` that the workflow has already used fails the transaction, as a repeated key.
    """
    from dagbell.outbox.database import bound  # noqa: PLC0415 (it needs the spanner extra)

    if delay < timedelta(0):
        raise ConfigError("The delay must not be negative.")
    event_id = str(uuid.uuid4()) if event_id is None else event_id
    values: Mapping[str, object] = {
        "event_id": event_id,
        "workflow": workflow,
        "payload": json.dumps({"record_ids": record_id_texts(record_ids)}),
        "delay_ms": delay // timedelta(milliseconds=1),
    }
    transaction.execute_update(statement("enqueue", table), *bound(values))
    return event_id
