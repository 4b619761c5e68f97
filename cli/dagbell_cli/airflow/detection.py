"""Finds personal data in stored values. It cannot recognise names or street addresses.

It matches more than the check on record IDs does, because a false finding here blocks no run.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from dagbell.reading.screen import may_hold_card, personal_data_kinds

_MAX_DEPTH = 30
_MAY_HOLD_PHONE = re.compile(r"\d{2,}[ .)-]+\d{2,}[ .-]\d{2,}")
_DATE_OR_ADDRESS = re.compile(r"\d{4}-\d\d-\d\d|\d+\.\d+\.\d+\.\d+")


def kinds_in(value: object) -> set[str]:
    return {kind for text in _texts(value, 0) for kind in _kinds_in_text(text)}


def _kinds_in_text(text: str) -> Iterator[str]:
    yield from personal_data_kinds(text)
    if may_hold_card(text):
        yield "card number"
    if _MAY_HOLD_PHONE.search(text) and _has_national_phone(text):
        yield "phone number"


def _has_national_phone(text: str) -> bool:
    import phonenumbers  # noqa: PLC0415 (slow to import, and only scan needs it)

    return any(
        _MAY_HOLD_PHONE.search(found.raw_string) and not _DATE_OR_ADDRESS.search(found.raw_string)
        for found in phonenumbers.PhoneNumberMatcher(text, "US")
    )


def _texts(value: object, depth: int) -> Iterator[str]:
    """Every key and value as text. JSON in a string is parsed, as escapes can hide a finding."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if depth < _MAX_DEPTH and isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(each, depth + 1)
    elif value is not None and not isinstance(value, float):
        yield str(value)
