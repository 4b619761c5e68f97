"""Decides whether an event meets `match`.

What does not match is deleted. So a condition that was evidently written for another view of the
message never deletes it.
"""

from dagbell.core.reasons import Reject, RejectError
from dagbell.reading.encoded_ids import is_document
from dagbell.reading.ids import MAX_ID_LENGTH
from dagbell.reading.path_scope import search_from_start, start_of
from dagbell.reading.paths import field_chains, is_true, search, top_fields
from dagbell.reading.payloads import Payload, Wrapper
from dagbell.reading.records import is_binary_content


def matches(condition: str, value: object, payload: Payload) -> bool:
    """Raises `RejectError` if the condition cannot be judged, or was written for a wrapper."""
    if payload.undecoded and (verdict := _verdict_on_encoded(condition, payload)) is not None:
        return verdict
    try:
        if is_true(search_from_start(condition, value, payload)):
            return True
    except RejectError:
        _refuse_if_for_wrapper(condition, payload)
        raise
    _refuse_if_for_wrapper(condition, payload)
    _refuse_if_blind(condition, start_of(condition, value, payload), payload)
    return False


def _refuse_if_blind(condition: str, start: object, payload: Payload) -> None:
    """A path that steps into an encoded field finds nothing, whatever the field holds."""
    for chain in field_chains(condition):
        value = start
        for field in chain[:-1]:
            value = value.get(field) if isinstance(value, dict) else None
            if not isinstance(value, str):
                continue
            if is_binary_content(field, payload):
                raise RejectError(Reject.UNREADABLE, "match reads inside content that is binary")
            if is_document(value[:MAX_ID_LENGTH]):
                detail = "match reads inside a field that is text. Open it with powertools_json()"
                raise RejectError(Reject.PATH_FAILED, detail)


def _refuse_if_for_wrapper(condition: str, payload: Payload) -> None:
    for wrapper in payload.wrappers():
        if wrapper.verdict is None:
            wrapper.verdict = _is_for_wrapper(condition, wrapper)
        if wrapper.verdict:
            detail = f"match holds on the {wrapper.name} wrapper, and not on the payload inside"
            raise RejectError(Reject.MATCH_OUTSIDE_PAYLOAD, detail)


def _is_for_wrapper(condition: str, wrapper: Wrapper) -> bool:
    # A condition such as op != 'd' holds on anything that lacks the field, which proves nothing.
    return (
        isinstance(wrapper.document, dict)
        and any(field in wrapper.document for field in top_fields(condition))
        and bool(_verdict(condition, wrapper.document, wrapper.envelope))
        and not _verdict(condition, {}, wrapper.envelope)
    )


def _verdict_on_encoded(condition: str, payload: Payload) -> bool | None:
    """The verdict of a condition that was written for the encoded text, such as key == 'b3Jk'.

    Such a condition tells that text from any other. One that reads the decoded content does not.
    """
    encoded = payload.undecoded and payload.undecoded.value
    verdict = _verdict(condition, encoded, payload.envelope)
    decoded = _verdict(condition, payload.value, payload.envelope)
    if verdict is None or verdict == decoded:
        return None
    other = _verdict(condition, _blanked(encoded, payload.value), payload.envelope)
    return verdict if decoded is None or verdict != other else None


def _blanked(encoded: object, decoded: object) -> object:
    """The record with other text in each field that is encoded."""
    if encoded is decoded:
        return encoded
    if isinstance(encoded, dict) and isinstance(decoded, dict):
        return {field: _blanked(value, decoded[field]) for field, value in encoded.items()}
    return "?"


def _verdict(condition: str, value: object, envelope: dict[str, object]) -> bool | None:
    try:
        return is_true(search(condition, value, envelope))
    except RejectError:
        return None
