"""Takes the transport wrappers off a message, however they are nested.

Each payload comes out with the identity that its innermost envelope gives it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from dagbell.core.reasons import Ignore, Reject, RejectError
from dagbell.reading import records
from dagbell.reading.parsing import MAX_DEPTH, TOO_DEEP, parse
from dagbell.reading.payloads import Payload, Wrapper, attribute_texts
from dagbell.reading.rules import ReadingRules


def payloads_in(
    body: str, message_id: str, rules: ReadingRules, attributes: Mapping[str, str] | None = None
) -> Iterator[Payload]:
    """Gives at least one payload and never raises, whatever the body holds."""
    if attributes:
        # A dead letter that was sent back has ours too, and must read as it did at first.
        attributes = {k: v for k, v in attributes.items() if not k.startswith("dagbell.")}
    return _unwrap(Payload(body, message_id, (), None, attributes), rules.id_path, 0)


def _unwrap(payload: Payload, id_path: str | None, depth: int) -> Iterator[Payload]:
    if isinstance(payload.value, str):
        try:
            payload = Payload(parse(payload.value), *payload[1:])
        except RejectError as error:
            yield payload._replace(value=None, skip=error.reason, detail=error.detail)
            return
    contents = _contents(payload, id_path)
    if isinstance(contents, Payload):
        yield contents
    elif depth >= MAX_DEPTH:
        yield payload._replace(skip=Reject.UNREADABLE, detail=TOO_DEEP)
    elif not contents:
        yield payload._replace(skip=Ignore.EMPTY)
    else:
        for inner in contents:
            yield from _unwrap(inner, id_path, depth + 1)


def _contents(payload: Payload, id_path: str | None) -> list[Payload] | Payload:
    """A list of what the wrapper holds, or the finished payload if this is no wrapper."""
    match payload.value:
        case {"record_id": _} | {"record_ids": _}:
            return records.recognised(payload)
        case {"Records": list(items)} if all(map(_is_aws_record, items)):
            return _each(items, payload, "Records")
        case list(items) if all(map(_is_wrapped, items)) or (
            # A path that starts with [ is written for the whole list.
            not (id_path or "").lstrip().startswith("[")
            and all(isinstance(item, dict) for item in items)
        ):
            return _each(items, payload, "list")
    if inner := _single_content(payload):
        return [inner]
    if records.is_piped(payload.value):
        return records.piped_record(payload) if id_path else [records.piped_content(payload)]
    return records.recognised(payload)


def _single_content(payload: Payload) -> Payload | None:
    match payload.value:
        case {"Type": "Notification", "MessageId": str(), "Message": _}:
            return _sns_message(payload.value, payload)
        case {"EventSource": "aws:sns", "Sns": {"MessageId": str(), "Message": _}}:
            return _sns_message(payload.value["Sns"], payload)
        case {"source": "aws.s3", "detail": {"bucket": _, "object": _}}:
            return None  # Keep the wrapper, because the event's identity uses its fields.
        case {"detail-type": _, "id": str(event_id), "detail": detail}:
            wrapper = records.eventbridge_wrapper(payload, "EventBridge")
            return Payload(detail, event_id, (), wrapper)
        case {"specversion": _, "id": str(event_id), "source": str()} if event_id:
            return _cloud_event_data(payload)
    return None


def _sns_message(notification: Any, outer: Payload) -> Payload:  # noqa: ANN401 (any JSON object)
    wrapper = Wrapper(
        "SNS",
        outer.value,
        outer,
        source=notification.get("TopicArn"),
        subject=notification.get("Subject"),
        time=notification.get("Timestamp"),
        attributes=attribute_texts(
            notification.get("MessageAttributes"), kind="Type", text="Value"
        ),
    )
    return Payload(notification["Message"], notification["MessageId"], (), wrapper)


def _cloud_event_data(outer: Payload) -> Payload:
    event = outer.value
    fields = {field: event.get(field) for field in ("type", "source", "subject", "time")}
    wrapper = Wrapper("CloudEvents", event, outer, **fields)
    data = event.get("data_base64", event.get("data"))
    # CloudEvents promises only that source and id are unique together.
    inner = Payload(data, event["id"], (event["source"],), wrapper)
    # Version 0.3 marks base64 with a field, where 1.0 has data_base64.
    is_marked = isinstance(data, str) and str(event.get("datacontentencoding")).lower() == "base64"
    return records.from_base64(inner) if is_marked or "data_base64" in event else inner


def _is_aws_record(value: object) -> bool:
    return isinstance(value, dict) and ("eventSource" in value or "EventSource" in value)


def _is_wrapped(value: object) -> bool:
    return _is_aws_record(value) or (
        isinstance(value, dict) and ("specversion" in value or "detail-type" in value)
    )


def _each(items: list[object], outer: Payload, name: str) -> list[Payload]:
    """One payload per item. Its position identifies an item that has no ID of its own."""
    wrapper = Wrapper(name, outer.value, outer)
    return [
        Payload(item, outer.event_id, (*outer.scope, str(position)), wrapper)
        for position, item in enumerate(items)
    ]
