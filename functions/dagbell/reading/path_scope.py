"""Which of a workflow's paths apply to a payload, and where each one starts."""

import re

from dagbell.core.reasons import RejectError
from dagbell.reading.parsing import NATIVE_FIELDS
from dagbell.reading.paths import all_fields, search, top_fields, uses_envelope
from dagbell.reading.payloads import Payload, Wrapper
from dagbell.reading.records import PIPED_NAMES
from dagbell.reading.rules import ReadingRules


def rules_for(payload: Payload, rules: ReadingRules) -> ReadingRules:
    """Drop the workflow's paths for a bare ID, or a message with only dagbell's own fields.

    This lets `dagbell publish` work with any workflow. `match` is kept if it names such a field,
    and a path is kept if it reads an envelope that the message has.
    """
    if not (rules.id_path or rules.event_id_path or rules.match):
        return rules
    fields = payload.value if isinstance(payload.value, dict | list) else {"record_id": None}
    if isinstance(fields, list) or not fields or not fields.keys() <= NATIVE_FIELDS:
        return rules
    # Such as powertools_base64(@), which is written for a body that is text.
    id_path = rules.id_path or ""
    decodes_body = "powertools_" in id_path and not (top_fields(id_path) or uses_envelope(id_path))
    if _if_outside(rules.id_path, payload) or (decodes_body and isinstance(payload.value, str)):
        return rules
    names_field = rules.match and not fields.keys().isdisjoint(re.findall(r"\w+", rules.match))
    return ReadingRules(
        id_pattern=rules.id_pattern,
        screen=rules.screen,
        event_id_path=_if_outside(rules.event_id_path, payload),
        match=rules.match if names_field else _if_outside(rules.match, payload),
    )


def _if_outside(path: str | None, payload: Payload) -> str | None:
    """The path, if it reads something around the payload that is there."""
    if path is None:
        return None
    if uses_envelope(path):
        # Tracing libraries add attributes to anything, so only one that the path names counts.
        is_named = not all_fields(path).isdisjoint(payload.attributes or ())
        return path if payload.wrapper or is_named else None
    return path if _record_named_by(path, None, payload) else None


def start_of(path: str, value: object, payload: Payload) -> object:
    """Where a path starts: at the payload, unless it names only the record that Pipes put it in."""
    record = _record_named_by(path, value, payload)
    return record.document if record else value


def search_from_start(path: str, value: object, payload: Payload) -> object:
    record = _record_named_by(path, value, payload)
    if record is None:
        return search(path, value, payload.envelope)
    # A record can hold thousands of events, and gives them all the same answer.
    if path not in record.answers:
        try:
            record.answers[path] = search(path, record.document, record.envelope)
        except RejectError as error:
            record.answers[path] = error
    if isinstance(answer := record.answers[path], RejectError):
        raise RejectError(answer.reason, answer.detail)
    return answer


def _record_named_by(path: str, value: object, payload: Payload) -> Wrapper | None:
    for wrapper in payload.wrappers():
        if wrapper.name in PIPED_NAMES and isinstance(wrapper.document, dict):
            named = top_fields(path)
            is_for_payload = isinstance(value, dict) and any(field in value for field in named)
            if named and not is_for_payload and all(field in wrapper.document for field in named):
                return wrapper
    return None
