"""Reads a message's body into events. Nothing but IDs comes out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jmespath

from dagbell.core.reasons import Ignore, Reject, RejectError
from dagbell.core.runs import Event
from dagbell.reading.envelopes import Payload, unwrap
from dagbell.reading.ids import id_text, record_id
from dagbell.reading.parsing import NATIVE_FIELDS
from dagbell.reading.rules import ReadingRules

_BASE64_JSON = re.compile(r"(eyJ|W3si|ewog)[\w+/=.-]{21}")


@dataclass(frozen=True, slots=True)
class Reading:
    """One event read from a message. If `skip` is set, `event` holds only the valid IDs."""

    event: Event
    skip: Reject | Ignore | None = None
    dropped_fields: int = 0
    detail: str | None = None


def read_body(
    body: str, message_id: str, rules: ReadingRules, attributes: Mapping[str, str] | None = None
) -> list[Reading]:
    """Gives at least one reading and never raises, whatever the body holds."""
    # A path that starts with [ is written for the whole list.
    split_lists = not (rules.id_path or "").lstrip().startswith("[")
    payloads = unwrap(Payload(body, message_id), split_lists=split_lists)
    return [_read(payload, rules) for payload in payloads]


def _read(payload: Payload, rules: ReadingRules) -> Reading:
    event = Event(payload.event_id, (), payload.scope)
    if payload.skip:
        return Reading(event, payload.skip)
    value = (
        payload.value if isinstance(payload.value, dict | list) else {"record_id": payload.value}
    )
    fields = value if isinstance(value, dict) else {}
    if value is not payload.value and _is_text_but_no_id(payload, rules):
        return Reading(event, Reject.NO_ID)
    rules = _rules_for(fields, rules)
    try:
        if rules.match and _is_false(_search(rules.match, value)):
            return Reading(event, Ignore.NO_MATCH)
        if own_id := _own_event_id(value, fields, rules):
            event = Event(own_id, ())
        candidates = _candidates(value, fields, payload.subject, rules)
    except RejectError as error:
        return Reading(event, error.reason)

    record_ids, refusal = _apply_id_rule(candidates, rules)
    dropped = 0 if payload.subject else len(fields.keys() - NATIVE_FIELDS - {rules.id_path})
    return Reading(Event(event.id, record_ids, event.scope), refusal, dropped)


def _is_text_but_no_id(payload: Payload, rules: ReadingRules) -> bool:
    """Whether bare text must be refused even though it may pass the ID rule.

    Base64-encoded JSON would carry a whole body to Airflow. Bare text inside an envelope has no
    fields for a configured `id_path` to select.
    """
    if _BASE64_JSON.match(str(payload.value)):
        return True
    return payload.is_wrapped and bool(rules.id_path)


def _rules_for(fields: dict[str, Any], rules: ReadingRules) -> ReadingRules:
    """Drop the workflow's paths for a message that has only dagbell's own fields.

    This lets `dagbell publish` work with any workflow. `match` is kept if it names such a field.
    """
    if not fields or not fields.keys() <= NATIVE_FIELDS:
        return rules
    keep_match = rules.match and not fields.keys().isdisjoint(re.findall(r"\w+", rules.match))
    return ReadingRules(id_pattern=rules.id_pattern, match=rules.match if keep_match else None)


def _search(expression: str, value: object) -> object:
    try:
        return jmespath.search(expression, value)
    except (ValueError, TypeError, ArithmeticError, RecursionError):  # JMESPath's are ValueErrors.
        raise RejectError(Reject.PATH_FAILED) from None


def _is_false(value: object) -> bool:
    """Whether JMESPath treats the value as false. Unlike Python, it treats 0 as true."""
    return value is None or value is False or value in ("", [], {})


def _own_event_id(value: object, fields: dict[str, Any], rules: ReadingRules) -> str | None:
    if rules.event_id_path:
        found = _search(rules.event_id_path, value)
        parts = found if isinstance(found, list) else [found]
    else:
        parts = [fields.get("event_id")]
    # Ignore an event ID with a missing part. Two events could share the remaining parts, and the
    # second would be dropped as a duplicate.
    if not parts or any(part is None for part in parts):
        return None
    texts = [text for part in parts if (text := id_text(part))]
    if len(texts) < len(parts):
        raise RejectError(Reject.INVALID_EVENT_ID)
    return "/".join(texts)


def _candidates(
    value: object, fields: dict[str, Any], subject: str | None, rules: ReadingRules
) -> list[object]:
    if rules.id_path:
        found = _search(rules.id_path, value)
        one, many = (None, found) if isinstance(found, list) else (found, None)
    else:
        one, many = fields.get("record_id", subject), fields.get("record_ids")
    if many is not None and not isinstance(many, list):
        raise RejectError(Reject.INVALID_ID)
    if one is not None and many:
        raise RejectError(Reject.AMBIGUOUS)
    if one is None and not many:
        raise RejectError(Reject.NO_ID)
    return many or [one]


def _apply_id_rule(
    candidates: list[object], rules: ReadingRules
) -> tuple[tuple[str, ...], Reject | None]:
    """The valid IDs and the first refusal. The IDs are kept so that a rejection can be traced."""
    valid, refusal = [], None
    for candidate in candidates:
        try:
            valid.append(record_id(candidate, rules.id_pattern, rules.screen))
        except RejectError as error:
            refusal = refusal or error.reason
    return tuple(valid), refusal
