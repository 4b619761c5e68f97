"""Turns a body, or text inside an envelope, into a JSON value."""

import json
from typing import Any

from dagbell.core.reasons import Reject, RejectError

NATIVE_FIELDS = frozenset({"record_id", "record_ids", "event_id"})

PADDING = "\ufeff\u00a0\u200b \t\r\n"


def parse(text: str) -> object:
    """Parse JSON, or return other text as a bare ID.

    Numbers stay text too, because parsing would turn the ID 1e5 into 100000.0.
    """
    value: object = text
    while isinstance(value, str):  # Producers often encode twice. Each round shortens the text.
        text = value.strip(PADDING)
        if not text.startswith(("{", "[", '"')) and text not in {"null", "true", "false"}:
            return text
        try:
            value = json.loads(text, object_pairs_hook=_unambiguous_object)
        except (ValueError, RecursionError):
            raise RejectError(Reject.UNREADABLE) from None
    return value


def _unambiguous_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON keeps the last of two equal keys, which would silently lose an ID."""
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(
        key in NATIVE_FIELDS and fields[key] != value for key, value in pairs
    ):
        raise RejectError(Reject.AMBIGUOUS)
    return fields
