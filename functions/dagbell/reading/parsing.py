"""Turns a body, or text inside an envelope, into a JSON value."""

import base64
import json
from contextlib import suppress
from typing import Any

from dagbell.core.reasons import Reject, RejectError

NATIVE_FIELDS = frozenset({"record_id", "record_ids", "event_id"})

PADDING = "\ufeff\u00a0\u200b \t\r\n"

# What a printed dictionary or pasted text has where JSON needs a double quote or a space.
_LOOKALIKES = {
    "'": "a single quote",
    "\u201c": "a curly quote",
    "\u201d": "a curly quote",
    "\u00a0": "a no-break space",
}

MAX_DEPTH = 10
TOO_DEEP = f"the message is wrapped or encoded more than {MAX_DEPTH} times"


def parse(text: str) -> object:
    """Parse JSON, or return other text as a bare ID.

    Numbers stay text too, because parsing would turn the ID 1e5 into 100000.0.
    """
    for _ in range(MAX_DEPTH):  # Producers often encode twice.
        text = text.strip(PADDING)
        if not text.startswith(("{", "[", '"')) and text not in {"null", "true", "false"}:
            return text
        try:
            value = _DECODER.decode(text)
        except json.JSONDecodeError as error:
            raise RejectError(Reject.UNREADABLE, _where_it_breaks(text, error.pos)) from None
        except (ValueError, RecursionError):
            detail = "the JSON is nested too deeply, or has too long a number"
            raise RejectError(Reject.UNREADABLE, detail) from None
        if not isinstance(value, str):
            return value
        text = value
    raise RejectError(Reject.UNREADABLE, TOO_DEEP)


def _where_it_breaks(text: str, position: int) -> str:
    if position >= len(text):
        return f"the JSON is cut short after {len(text)} characters"
    place = f"the JSON breaks at character {position + 1} of {len(text)}"
    lookalike = _LOOKALIKES.get(text[position])
    return f"{place}, which is {lookalike}" if lookalike else place


def text_from_base64(encoded: object) -> str:
    with suppress(ValueError):
        return bytes_from_base64(encoded).decode()
    raise RejectError(Reject.UNREADABLE, "the content is not text in base64")


def bytes_from_base64(encoded: object) -> bytes:
    """Raises `ValueError`. Encoders may wrap lines, leave the padding off or be URL-safe."""
    if not isinstance(encoded, str):
        raise ValueError("Only text can be base64.")  # noqa: TRY004 (it is the input that is wrong)
    letters = "".join(encoded.split()).rstrip("=")
    return base64.b64decode(letters + "=" * (-len(letters) % 4), b"-_", validate=True)


def _unambiguous_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON keeps the last of two equal keys, which would silently lose an ID."""
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(
        key in NATIVE_FIELDS and fields[key] != value for key, value in pairs
    ):
        raise RejectError(Reject.AMBIGUOUS)
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_unambiguous_object)
