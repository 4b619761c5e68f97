"""Events, and the runs that they become.

A run's ID is derived from its event alone, so Airflow refuses a repeat as a duplicate run ID.
Changing how it is derived would run every message in flight a second time.
"""

import hashlib
import json
from dataclasses import dataclass, field

from dagbell.core.batching import batches

RUN_ID_PREFIX = "dagbell__"
# Airflow 2 refuses a request near 1 MB. A thousand IDs that match the default pattern always fit.
MAX_CONF_BYTES = 400_000


@dataclass(frozen=True, slots=True)
class Event:
    """One piece of work. Its identity is all its fields together."""

    id: str
    record_ids: tuple[str, ...]
    # More identifying fields from the envelope, such as a CloudEvent's source. They are only
    # hashed.
    scope: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    record_ids: tuple[str, ...]


def digest(*parts: object) -> str:
    """A 128-bit name for these JSON values."""
    return hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()[:32]


def json_size(record_id: str) -> int:
    """The bytes that an ID takes in a JSON list."""
    return len(json.dumps(record_id)) + len(", ")


def runs_for(
    event: Event, *, name: str, workflow: str, max_ids_per_run: int, max_bytes: int = MAX_CONF_BYTES
) -> list[Run]:
    identity = digest(name, workflow, event.id, event.record_ids, *event.scope)
    chunks = batches(
        event.record_ids, max_count=max_ids_per_run, max_size=max_bytes, size=json_size
    )
    return [
        Run(RUN_ID_PREFIX + digest(identity, index, chunk), tuple(chunk))
        for index, chunk in enumerate(chunks)
    ]
