"""Finds personal data in stored values. It cannot recognise names or street addresses.

It matches more than the check on record IDs does, because a false finding here blocks no run.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from dagbell.reading.screen import may_hold_card, personal_data_kinds

_MAX_DEPTH = 30
_MAY_HOLD_PHONE = re.compile(r"\d\d[ .)-]+\d{2,}[ .-]\d\d")
_DATE_OR_ADDRESS = re.compile(r"\d{4}-\d\d-\d\d|\d+\.\d+\.\d+\.\d+")
# With its fraction and its offset, a time can pass for a phone number.
_TIME = re.compile(r"\d\d:\d\d:\d\d(?:\.\d+|,\d{3}\b)?(?: ?[+-]\d\d:?\d\d\b(?![.-]\d))?")

# A payload in a log is JSON or Python's repr, often one inside the other.
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x1b|[nrt])?")
_COLOUR = re.compile(r"[\x1b ]\[[\d;]{1,20}m")
# What ordinary logs are full of, and can pass for personal data.
_MACHINE_TEXT = re.compile(
    rf"{_TIME.pattern}"
    r"|\b(?:pid|PID)s?\b[ =:]*\d{1,7}(?: \d{1,7})*\b"
    r"|\+\d+\.\d+(?![\d.])|\+\d{1,9}(?![ .()-]{0,2}\d)"  # A number with a sign.
    r"|://[\w.:+-]{1,100}@|\bgit@|@[\w.-]{1,100}\.gserviceaccount\.com"  # A machine's login.
    r"|AIRFLOW_CTX_DAG_(?:EMAIL|OWNER)='[^']*'"  # Airflow 2 logs these for every task.
)
_MAY_HOLD_ANY = re.compile(r"@|%40|\+\d|\d{3}[ .)-]{0,2}\d\d|[A-Za-z]{2}\d\d")
_NAMES_CARD = re.compile(r"(?i)card|credit|(?<![a-z\d])(?:cc|pan)(?![a-z\d])")
_NAMES_PHONE = re.compile(
    r"(?i)phone|mobile|fax|(?<![a-z])(?:tel|cell|call)(?![a-z])"
    r"|\(\d{3}\) ?\d{3}[ .-]\d{4}|(?<![\w.-])(?:1-|001-)?\d{3}([.-])\d{3}\1\d{4}(?![\d-])"
)


def kinds_in(value: object) -> set[str]:
    return {kind for text in _texts(value, 0) for kind in _kinds_in_text(_TIME.sub(" | ", text))}


def kinds_in_log_line(line: str) -> set[str]:
    """Logs are full of numbers, so one that could be anything counts only beside a telling word."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", line)
    text = _MACHINE_TEXT.sub(" | ", _COLOUR.sub(" ", text)).replace('":', '" ')
    if not _MAY_HOLD_ANY.search(text):
        return set()
    kinds = set(personal_data_kinds(text))
    if may_hold_card(text) and _NAMES_CARD.search(text):
        kinds.add("card number")
    if _MAY_HOLD_PHONE.search(text) and _NAMES_PHONE.search(text) and _has_national_phone(text):
        kinds.add("phone number")
    return kinds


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
