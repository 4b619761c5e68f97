"""What the stack, the functions and the sensors all have to know about the tables."""

from dagbell.core.runs import digest

# Every DynamoDB table has this partition key, and this attribute for its time to live.
KEY = "key"
EXPIRY = "expires_at"

# The table of windows has this index. Only a window that has not ended has its attribute.
UNFINISHED_INDEX = "unfinished"
CLOSES_AT = "closes_at"

# A function writes the table of arrivals, and `RecordArrivalSensor` reads it.
ARRIVED_AT = "arrived_at"  # When the record's latest message was sent, in seconds since 1970.
ARRIVAL_LIFE_SECONDS = 28 * 86_400

DEFAULT_OUTBOX_TABLE = "DagbellOutbox"
OUTBOX_TABLE_PATTERN = r"[A-Za-z][A-Za-z0-9_]{0,99}"


def notes_prefix(name: str, workflow: str) -> str:
    """How the keys of a workflow's notes start. Its role may use no others."""
    return f"note#{name}#{workflow}#"


def arrival_key(record_id: str) -> str:
    """A hash, because a record ID can be longer than DynamoDB lets a key be."""
    return digest(record_id)
