"""Reads a message's body into events. Nothing but IDs comes out."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from dagbell.core.reasons import Ignore, Reject, RejectError
from dagbell.core.runs import Event, json_size
from dagbell.reading.applying import rules_for, start_of
from dagbell.reading.documents import texts_encoded_in
from dagbell.reading.envelopes import payloads_in
from dagbell.reading.ids import MAX_ID_LENGTH, NO_VALUE_WORDS, id_text, record_id, type_name
from dagbell.reading.matching import matches
from dagbell.reading.parsing import NATIVE_FIELDS
from dagbell.reading.paths import search, top_fields, uses_envelope
from dagbell.reading.payloads import Payload
from dagbell.reading.rules import ReadingRules

# Every run's ID is a hash of its event's whole identity, and one long source can be part of 20,000.
MAX_IDENTITY_BYTES = 64_000_000
# Checking a record ID takes longer than hashing this many bytes. The most IDs that a message can
# list still fit, but not a long list in the envelope that every event reads again.
_BYTES_PER_RECORD_ID = 100


@dataclass(frozen=True, slots=True)
class Reading:
    """One event read from a message. If `skip` is set, `event` holds only the valid IDs."""

    event: Event
    skip: Reject | Ignore | None = None
    dropped_fields: int = 0
    # Which rule was broken, in our own words. It never quotes the message.
    detail: str | None = None


def read_body(
    body: str, message_id: str, rules: ReadingRules, attributes: Mapping[str, str] | None = None
) -> list[Reading]:
    """Gives at least one reading and never raises, whatever the body holds.

    `attributes` are those of the SQS message, as text.
    """
    payloads = list(payloads_in(body, message_id, rules, attributes))
    if len(payloads) == 1:
        return [_read(payloads[0], rules)]
    try:
        return list(_read_within_limit(payloads, rules))
    except RejectError as error:
        return [Reading(Event(message_id, ()), error.reason, detail=error.detail)]


def _read_within_limit(payloads: list[Payload], rules: ReadingRules) -> Iterator[Reading]:
    size_of = cache(json_size)  # The events share their long texts, so each is measured once.
    reads_envelope = any(map(uses_envelope, (rules.id_path, rules.event_id_path, rules.match)))
    total = 0
    for payload in payloads:
        reading = _read(payload, rules)
        event = reading.event
        total += size_of(event.id) + sum(map(size_of, event.scope))
        total += _BYTES_PER_RECORD_ID * len(event.record_ids)
        if reads_envelope:
            total += len(str(payload.envelope))
        if total > MAX_IDENTITY_BYTES:
            detail = (
                f"{len(payloads)} events have over {MAX_IDENTITY_BYTES // 10**6} MB of identity"
            )
            raise RejectError(Reject.IDENTITY_TOO_LARGE, detail)
        yield reading


def _read(payload: Payload, rules: ReadingRules) -> Reading:
    if payload.skip is Ignore.S3_FOLDER:
        return _ignored(_identified(payload, payload.value, rules), Ignore.S3_FOLDER)
    # The envelope can name the record even if the content is not JSON.
    if payload.skip and not (
        payload.value is None and payload.wrapper and uses_envelope(rules.id_path)
    ):
        return _skipped(payload, payload.skip, payload.detail)

    own_rules = rules_for(payload, rules)
    value = payload.value
    try:
        if not (isinstance(value, dict | list) or own_rules.id_path):
            if _is_no_bare_id(payload, rules):
                return _notice(payload, rules)
            value = {"record_id": value}
        if own_rules.match and not matches(own_rules.match, value, payload):
            return _ignored(_identified(payload, value, own_rules), Ignore.NO_MATCH)
    except RejectError as error:
        return _skipped(payload, error.reason, error.detail)
    return _identified(payload, value, own_rules)


def _skipped(payload: Payload, reason: Reject | Ignore, detail: str | None = None) -> Reading:
    return Reading(Event(payload.event_id, (), payload.scope), reason, detail=detail)


def _ignored(reading: Reading, reason: Ignore) -> Reading:
    """The valid IDs are kept, so that `dagbell trace` can say what became of them."""
    return Reading(reading.event, reason)


def _is_no_bare_id(payload: Payload, rules: ReadingRules) -> bool:
    """Whether a payload that is no object is a tombstone or a notice, and not meant as an ID."""
    if payload.value is None or (payload.wrapper and rules.id_path):
        return True
    if not (rules.match and isinstance(payload.value, str) and " " in payload.value):
        return False
    try:
        record_id(payload.value, rules.id_pattern, screen=False)
    except RejectError:
        return True
    return False


def _notice(payload: Payload, rules: ReadingRules) -> Reading:
    """`match` can drop a tombstone or plain text. A document that it cannot see into is kept."""
    if isinstance(payload.value, str):
        texts_encoded_in(payload.value[:MAX_ID_LENGTH])
    if rules.match:
        try:
            # A condition on fields sees none. Only one such as type(@) == 'object' sees the value.
            if not matches(rules.match, {} if top_fields(rules.match) else payload.value, payload):
                return _skipped(payload, Ignore.NO_MATCH)
        except RejectError as error:
            if error.reason is Reject.MATCH_OUTSIDE_PAYLOAD:
                raise
    kind = "null" if payload.value is None else "plain text"
    return _skipped(payload, Reject.NO_ID, f"the payload is {kind}, which has no fields")


def _identified(payload: Payload, value: object, rules: ReadingRules) -> Reading:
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
        found = search(path, start_of(path, value, payload), payload.envelope)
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
