"""What the stack and the functions both have to know about the tables."""

# Every DynamoDB table has this partition key, and this attribute for its time to live.
KEY = "key"
EXPIRY = "expires_at"

DEFAULT_OUTBOX_TABLE = "DagbellOutbox"
OUTBOX_TABLE_PATTERN = r"[A-Za-z][A-Za-z0-9_]{0,99}"
