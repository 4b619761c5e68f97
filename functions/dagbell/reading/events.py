"""Finds a payload's record IDs and its identity."""

from contextlib import suppress
from typing import Any, NamedTuple

from dagbell.core.reasons import Ignore, Reject, RejectError
from dagbell.core.runs import Event
from dagbell.reading.ids import NO_VALUE_WORDS, id_text, record_id, type_name
from dagbell.reading.parsing import NATIVE_FIELDS
from dagbell.reading.path_scope import search_from_start
from dagbell.reading.paths import search, top_fields, uses_envelope
from dagbell.reading.payloads import Payload
from dagbell.reading.records import is_binary_content
from dagbell.reading.rules import ReadingRules


class Reading(NamedTuple):
    """One event read from a message. If `skip` is set, `event` holds only the valid IDs."""

    event: Event
    skip: Reject | Ignore | None = None
    dropped_fields: int = 0
    # Which rule was broken, in our own words. It never quotes the message.
    detail: str | None = None


def read_event(payload: Payload, value: object, rules: ReadingRules) -> Reading:
    """The event with its identity and its valid IDs, and the first refusal if there is one."""
    fields = value if isinstance(value, dict) else {}
    event_id, scope = payload.event_id, payload.scope
    try:
        own_id = None
        if (undecoded := payload.undecoded) and _needs_no_decoding(payload, undecoded, rules):
            event_id, scope = undecoded.event_id, undecoded.scope
            own_id = _own_event_id(undecoded, undecoded.value, rules)
        if own_id := own_id or _own_event_id(payload, value, rules):
            event_id, scope = own_id, ()
        candidates = _candidates(payload, value, fields, rules)
    except RejectError as error:
        return Reading(Event(event_id, (), scope), error.reason, detail=error.detail)

    valid, refusal, detail = [], None, None
    for position, candidate in enumerate(candidates, start=1):
        try:
            valid.append(record_id(candidate, rules.id_pattern, rules.screen))
        except RejectError as error:
            if refusal is None:
                place = f"ID {position} of {len(candidates)}: " if len(candidates) > 1 else ""
                refusal, detail = error.reason, f"{place}{error.detail}"
    dropped = 0 if payload.subject else len(fields.keys() - NATIVE_FIELDS - {rules.id_path})
    return Reading(Event(event_id, tuple(valid), scope), refusal, dropped, detail)


def _needs_no_decoding(payload: Payload, undecoded: Payload, rules: ReadingRules) -> bool:
    """Whether the record gives the same IDs undecoded, as it does for Kinesis's partitionKey.

    Such an event takes its identity from the undecoded record. Its run ID is then the one that
    0.1.0 gave it, so a message that is in flight during an upgrade does not run twice.
    """
    if not rules.id_path:
        return True
    with suppress(RejectError):
        found = search(rules.id_path, undecoded.value, payload.envelope)
        is_same = found == search(rules.id_path, payload.value, payload.envelope)
        return is_same and not uses_envelope(rules.id_path)
    return False


def _own_event_id(payload: Payload, value: object, rules: ReadingRules) -> str | None:
    if path := rules.event_id_path:
        found = search_from_start(path, value, payload)
    else:
        found = value.get("event_id") if isinstance(value, dict) else None
    # Every event of a careless producer would share a word such as "undefined".
    if found is None or (isinstance(found, str) and found in NO_VALUE_WORDS):
        return None
    parts = found if path and isinstance(found, list) else [found]
    # Ignore an event ID with a missing part. Two events could share the remaining parts, and the
    # second would be dropped as a duplicate.
    if not parts or None in parts:
        return None
    texts = []
    for part in parts:
        if (text := id_text(part)) is None:
            raise RejectError(Reject.INVALID_EVENT_ID, f"the event ID is {type_name(part)}")
        texts.append(text)
    return "/".join(texts)


def _candidates(
    payload: Payload, value: object, fields: dict[str, Any], rules: ReadingRules
) -> list[object]:
    if rules.id_path:
        found = search(rules.id_path, value, payload.envelope)
        fields_named = top_fields(rules.id_path)
        if any(
            is_binary_content(f, payload) and found and found == payload.value.get(f)
            for f in fields_named
        ):
            raise RejectError(Reject.ENCODED_DOCUMENT, "id_path gives the whole record, as base64")
        one, many = (None, found) if isinstance(found, list) else (found, None)
    else:
        one, many = fields.get("record_id", payload.subject), fields.get("record_ids")
    if many is not None and not isinstance(many, list):
        raise RejectError(Reject.INVALID_ID, "record_ids is not a list")
    if one is not None and many:
        raise RejectError(Reject.AMBIGUOUS)
    if one is None and not many:
        raise RejectError(Reject.NO_ID, "id_path finds nothing" if rules.id_path else None)
    return many or [one]
