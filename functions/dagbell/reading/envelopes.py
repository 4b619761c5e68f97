"""Takes the transport wrappers off a message, however they are nested.

Each payload comes out with the identity that its innermost envelope gives it.
"""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote_plus

from dagbell.core.reasons import Ignore, Reject, RejectError
from dagbell.reading.parsing import parse

_MAX_DEPTH = 10


@dataclass(frozen=True, slots=True)
class Payload:
    value: Any = field(repr=False)
    event_id: str = field(repr=False)
    # More fields that distinguish this event from others with the same ID.
    scope: tuple[str, ...] = field(default=(), repr=False)
    # The record that an S3 or DynamoDB event is about.
    subject: str | None = field(default=None, repr=False)
    skip: Reject | Ignore | None = None
    is_wrapped: bool = False


def unwrap(payload: Payload, *, split_lists: bool, depth: int = 0) -> Iterator[Payload]:
    try:
        if isinstance(payload.value, str):
            payload = replace(payload, value=parse(payload.value))
        contents = _contents(payload, split_lists=split_lists)
    except RejectError as error:
        yield replace(payload, skip=error.reason)
        return
    if contents is None:
        yield _recognised(replace(payload, is_wrapped=True) if depth else payload)
    elif depth >= _MAX_DEPTH:
        yield replace(payload, skip=Reject.UNREADABLE)
    elif not contents:
        yield replace(payload, skip=Ignore.EMPTY)
    else:
        for inner in contents:
            yield from unwrap(inner, split_lists=split_lists, depth=depth + 1)


def _contents(payload: Payload, *, split_lists: bool) -> list[Payload] | None:
    """What a wrapper holds, or None if this is not one."""
    match payload.value:
        case {"record_id": _} | {"record_ids": _}:
            return None
        case {"Records": list(records)} if all(map(_is_aws_record, records)):
            return _each(records, payload)
        case list(items) if all(map(_is_wrapped, items)) or (
            split_lists and all(isinstance(item, dict) for item in items)
        ):
            return _each(items, payload)
    inner = _single_content(payload.value)
    return [inner] if inner else None


def _single_content(value: object) -> Payload | None:
    match value:
        case {"Type": "Notification", "MessageId": str(event_id), "Message": message}:
            return Payload(message, event_id)
        case {"EventSource": "aws:sns", "Sns": {"MessageId": str(event_id), "Message": message}}:
            return Payload(message, event_id)
        case {"source": "aws.s3", "detail": {"bucket": _, "object": _}}:
            return None  # Keep the wrapper, because the event's identity uses its fields.
        case {"detail-type": _, "id": str(event_id), "detail": detail}:
            return Payload(detail, event_id)
        case {"specversion": _, "id": str(event_id), "source": str(source), **rest} if event_id:
            # CloudEvents promises only that source and id are unique together.
            return Payload(_cloud_event_data(rest), event_id, (source,))
    return None


def _cloud_event_data(fields: dict[Any, Any]) -> object:
    if "data_base64" not in fields:
        return fields.get("data")
    try:
        return base64.b64decode(fields["data_base64"], validate=True).decode()
    except (TypeError, ValueError):
        raise RejectError(Reject.UNREADABLE) from None


def _is_aws_record(value: object) -> bool:
    return isinstance(value, dict) and ("eventSource" in value or "EventSource" in value)


def _is_wrapped(value: object) -> bool:
    return _is_aws_record(value) or (
        isinstance(value, dict) and ("specversion" in value or "detail-type" in value)
    )


def _each(items: list[object], outer: Payload) -> list[Payload]:
    """One payload per item. Its position identifies an item that has no ID of its own."""
    return [
        Payload(item, outer.event_id, (*outer.scope, str(position)))
        for position, item in enumerate(items)
    ]


def _recognised(payload: Payload) -> Payload:
    """Fill in the identity, subject or reason to skip for the known events of AWS services."""
    match payload.value:
        case {"Event": "s3:TestEvent"}:
            return replace(payload, skip=Ignore.S3_TEST)
        case [str(kind), {"s3BucketName": _, "s3Key": _}] if kind.endswith("S3Pointer"):
            return replace(payload, skip=Reject.S3_POINTER)
        case {
            "eventName": str(action),
            "s3": {"bucket": {"name": str(bucket)}, "object": {"key": str(key)} as item},
        }:
            return _s3_event(payload, f"s3://{bucket}/{unquote_plus(key)}", action, item)
        case {
            "source": "aws.s3",
            "id": str(event_id),
            "detail-type": str(action),
            "detail": {
                "bucket": {"name": str(bucket)},
                "object": {"key": str(key)} as item,
            } as detail,
        }:
            # Keys are not URL-encoded in EventBridge events, so decoding would turn a+b into "a b".
            return _s3_event(Payload(detail, event_id), f"s3://{bucket}/{key}", action, item)
        case {"eventID": str(event_id), "dynamodb": {"Keys": dict(keys)}}:
            table = str(payload.value.get("eventSourceARN"))
            return Payload(payload.value, event_id, (table,), _dynamodb_key(keys))
    return payload


def _s3_event(payload: Payload, uri: str, action: str, item: Any) -> Payload:  # noqa: ANN401
    sequencer = item.get("sequencer")
    if not isinstance(sequencer, str) or not sequencer:
        # Only writes and deletes have a sequencer. Other events keep the envelope's ID, because
        # otherwise two changes to one object's tags would count as one event.
        return replace(payload, subject=uri)
    version = item.get("versionId") or item.get("version-id")
    return Payload(
        payload.value, sequencer, (uri, version if isinstance(version, str) else "", action), uri
    )


def _dynamodb_key(keys: dict[str, object]) -> str | None:
    """Join the key's values in order of name, as a record does not mark the partition key."""
    values = []
    for _, typed in sorted(keys.items()):
        match typed:
            case {"S": str(value)} | {"N": str(value)} | {"B": str(value)}:
                values.append(value)
            case _:
                return None
    return "/".join(values) or None
