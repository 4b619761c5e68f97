"""The ID rule, which decides what counts as an ID. No other content of a message is passed on."""

import hashlib
import re

from dagbell.core.reasons import Reject, RejectError
from dagbell.reading.rules import Screen
from dagbell.reading.screen import personal_data_kind, screened_kinds

# This fits the longest S3 URI, and bounds the time that a user's id_pattern can take.
MAX_ID_LENGTH = 1100

_DEFAULT_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/=+-]{0,255}")
_S3_URI = re.compile(r"s3://[^/\s]+/.+")
# PostgreSQL cannot store a NUL or a lone surrogate, and control characters drive terminals.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def id_text(value: object) -> str | None:
    """A non-empty string as it is and an integer in decimal. Nothing else can be an ID."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    return None


def record_id(value: object, id_pattern: str | None = None, screen: Screen = None) -> str:
    """The value as a record ID. Raises `RejectError` if the rule refuses it."""
    text = id_text(value)
    if text is None or len(text) > MAX_ID_LENGTH or _UNSAFE_CHARACTER.search(text):
        raise RejectError(Reject.INVALID_ID)
    if personal_data_kind(text, screened_kinds(id_pattern, screen)):
        raise RejectError(Reject.PERSONAL_DATA)
    if id_pattern is not None:
        fits = re.fullmatch(id_pattern, text)
    else:
        fits = _DEFAULT_PATTERN.fullmatch(text) or _S3_URI.fullmatch(text)
    if not fits:
        raise RejectError(Reject.INVALID_ID)
    return text


def loggable_event_id(event_id: str) -> str:
    """The event ID if the default rule admits it, and otherwise a digest that stands for it."""
    try:
        return record_id(event_id)
    except RejectError:
        return "sha256:" + hashlib.sha256(event_id.encode(errors="replace")).hexdigest()[:32]
