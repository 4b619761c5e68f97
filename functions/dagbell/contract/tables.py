"""What the stack and the functions both have to know about the tables."""

# Every DynamoDB table has this partition key, and this attribute for its time to live.
KEY = "key"
EXPIRY = "expires_at"

# The table of windows has this index. Only a window that has not ended has its attribute.
UNFINISHED_INDEX = "unfinished"
CLOSES_AT = "closes_at"

DEFAULT_OUTBOX_TABLE = "DagbellOutbox"
OUTBOX_TABLE_PATTERN = r"[A-Za-z][A-Za-z0-9_]{0,99}"


def notes_prefix(name: str, workflow: str) -> str:
    """How the keys of a workflow's notes start. Its role may use no others."""
    return f"note#{name}#{workflow}#"
