"""The table of arrivals, which a function writes and `RecordArrivalSensor` reads."""

from dagbell.core.runs import digest

ARRIVED_AT = "arrived_at"  # When the record's latest message was sent, in seconds since 1970.
LIFE_SECONDS = 28 * 86_400


def arrival_key(record_id: str) -> str:
    """A hash, because a record ID can be longer than DynamoDB lets a key be."""
    return digest(record_id)
