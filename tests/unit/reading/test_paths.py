"""`envelope()`, the decoding functions, and what `match` may and may not delete."""

import gzip
import json

import pytest

from dagbell.core.reasons import Ignore, Reject
from dagbell.core.runs import Event
from dagbell.reading.bodies import read_body
from dagbell.reading.paths import search
from dagbell.reading.rules import ReadingRules
from tests.support import events as e

ORDER = {"id": "ord_1", "state": "paid"}
PLACED = e.eventbridge(ORDER) | {"resources": ["arn:aws:ec2:::i-1"], "time": "noon"}
TYPED = e.sns(ORDER) | {
    "Subject": "Hello",
    "MessageAttributes": {
        "kind": {"Type": "String", "Value": "placed"},
        "blob": {"Type": "Binary", "Value": "AA=="},
    },
}


def read(body, attributes=None, **rules):
    return read_body(json.dumps(body), "m1", ReadingRules(**rules), attributes)


def found(body, attributes=None, **rules):
    (reading,) = read(body, attributes, **rules)
    return reading.skip or " ".join(reading.event.record_ids)


@pytest.mark.parametrize(
    ("body", "field", "expected"),
    [
        (PLACED, "source", "shop"),
        (PLACED, "time", "noon"),
        (PLACED, "resources[0]", "arn:aws:ec2:::i-1"),
        (e.sns(PLACED), "source", "shop"),
        (e.eventbridge(e.cloud_event(data=ORDER)), "type", "order.placed"),
        (e.eventbridge(e.cloud_event(data=ORDER)) | {"time": "noon"}, "time", "noon"),
        (e.cloud_event(subject="ord_2"), "subject", "ord_2"),
        (e.cloud_event(subject="ord_2", data="some text"), "subject", "ord_2"),
        (e.cloud_event(subject="ord_2", data_base64="/w=="), "subject", "ord_2"),
        (e.s3("a"), "type", "ObjectCreated:Put"),
        (e.s3_by_eventbridge("a"), "subject", "s3://bucket/a"),
        (e.dynamodb(id={"S": "a"}), "type", "INSERT"),
        (TYPED, "attributes.kind", "placed"),
        (TYPED, "attributes.blob", Reject.NO_ID),
        (TYPED, "attributes.own", "sqs"),
        (ORDER, "attributes.kind", "outer"),
        (ORDER, 'attributes."dagbell.group"', Reject.NO_ID),
        (ORDER, "type", Reject.NO_ID),
        (e.sqs_record(ORDER, kind="piped"), "attributes.kind", "piped"),
    ],
)
def test_every_wrapper_has_one_vocabulary_and_the_innermost_wins(body, field, expected):
    attributes = {"kind": "outer", "own": "sqs", "dagbell.group": "g"}

    assert found(body, attributes, id_path=f"envelope().{field}") == expected


@pytest.mark.parametrize(
    ("body", "match", "expected"),
    [
        (PLACED, "envelope().type == 'Order Placed'", "ord_1"),
        (PLACED, "envelope().type == 'Order Lost'", Ignore.NO_MATCH),
        (PLACED, "\"detail-type\" == 'Order Placed'", Reject.MATCH_OUTSIDE_PAYLOAD),
        (PLACED, "starts_with(\"detail-type\", 'Order')", Reject.MATCH_OUTSIDE_PAYLOAD),
        (e.sns(PLACED), "detail.state == 'paid'", Reject.MATCH_OUTSIDE_PAYLOAD),
        (TYPED, "MessageAttributes.kind.Value == 'placed'", Reject.MATCH_OUTSIDE_PAYLOAD),
        (e.cloud_event(data=ORDER), "type == 'order.placed'", Reject.MATCH_OUTSIDE_PAYLOAD),
        (e.s3("a"), "Records[0].eventSource == 'aws:s3'", Reject.MATCH_OUTSIDE_PAYLOAD),
        (e.s3_by_eventbridge("a"), "source == 'aws.s3'", Reject.MATCH_OUTSIDE_PAYLOAD),
        # These hold on the wrapper only because it lacks the payload's field or value.
        (PLACED, "state != 'paid'", Ignore.NO_MATCH),
        (PLACED, "!state", Ignore.NO_MATCH),
        (PLACED, "id != 'ord_1'", Ignore.NO_MATCH),
        # These cannot see into the field that they name.
        (ORDER | {"after": json.dumps(ORDER)}, "after.state == 'paid'", Reject.PATH_FAILED),
        (ORDER | {"after": e.in_base64(ORDER)}, "after.state == 'paid'", Reject.PATH_FAILED),
        (e.kafka(b"\0\0\0\0\1\2"), "value.state == 'paid'", Reject.UNREADABLE),
        # Tombstones and notices have no fields.
        (None, "op == 'c'", Ignore.NO_MATCH),
        (None, "contains(['c', 'u'], op)", Ignore.NO_MATCH),
        (None, "op != 'd'", Reject.NO_ID),
        ("Topic validated for events.", "op == 'c'", Ignore.NO_MATCH),
        ("Topic validated for events.", "type(@) == 'object'", Ignore.NO_MATCH),
        (e.sns("Topic validated."), "starts_with(op, 'c')", Reject.NO_ID),
        (e.sns(e.in_base64(ORDER)), "state == 'paid'", Reject.ENCODED_DOCUMENT),
        ("ord|1", "op == 'c'", Reject.INVALID_ID),
    ],
)
def test_match_deletes_only_what_it_was_written_to_delete(body, match, expected):
    assert found(body, match=match, id_path="id") == expected


@pytest.mark.parametrize(
    ("body", "attributes", "expected"),
    [
        ({"record_id": "a"}, None, "a"),
        ({"record_id": "a"}, {"traceparent": "00"}, "a"),
        ({"record_id": "a"}, {"kind": "placed"}, "a"),
        ({"record_id": "a"}, {"kind": "lost"}, Ignore.NO_MATCH),
        (e.sns({"record_id": "a"}), None, Ignore.NO_MATCH),
    ],
)
def test_a_published_id_skips_a_match_on_an_envelope_that_it_lacks(body, attributes, expected):
    assert found(body, attributes, match="envelope().attributes.kind == 'placed'") == expected


@pytest.mark.parametrize(
    ("body", "id_path", "expected"),
    [
        ({"after": '{"_id": "a1"}'}, "powertools_json(after)._id", "a1"),
        ({"after": None}, "powertools_json(after)._id", Reject.NO_ID),
        ({"after": '{"_id'}, "powertools_json(after)._id", Reject.UNREADABLE),
        ({"b": e.in_base64(ORDER)}, "powertools_json(powertools_base64(b)).id", "ord_1"),
        (e.in_base64(ORDER), "powertools_json(powertools_base64(@)).id", "ord_1"),
        (e.kinesis(ORDER), "powertools_json(powertools_base64(data)).id", "ord_1"),
        ({"b": "/w=="}, "powertools_base64(b)", Reject.PATH_FAILED),
        ({"b": e.in_base64(gzip.compress(b"a1", mtime=0))}, "powertools_base64_gzip(b)", "a1"),
        (
            {"b": e.in_base64(gzip.compress(b"a" * 900_000, mtime=0))},
            "powertools_base64_gzip(b)",
            Reject.PATH_FAILED,
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_path_can_decode_a_field(body, id_path, expected):
    assert found(body, id_path=id_path) == expected


def test_an_ignored_event_keeps_its_valid_ids_for_trace():
    body = {"ids": ["ord_1", "ann@example.com"], "n": 7}

    (reading,) = read(body, match="paid", id_path="ids", event_id_path="n")

    assert (reading.skip, reading.event) == (Ignore.NO_MATCH, Event("7", ("ord_1",)))


def test_a_word_for_no_value_is_no_event_id():
    assert read({"record_id": "a", "event_id": "undefined"})[0].event.id == "m1"


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({"source": "s" * 500_000}, {}),
        ({"event_id": "é" * 1000}, {}),
        ({"subject": "s" * 500_000}, {"match": "contains(envelope().subject, 'x')"}),
    ],
    ids=["source", "id", "envelope"],
)
def test_a_long_identity_that_many_events_share_is_refused(fields, rules):
    def readings(count):
        return read(e.cloud_event(data=[{"record_id": 1}] * count, **fields), **rules)

    (refused,) = readings(20_000)

    assert (refused.skip, refused.event) == (Reject.IDENTITY_TOO_LARGE, Event("m1", ()))
    assert len(readings(100)) == 100


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("@ == `true`", 1.0, False),
        ("`false` == @", 0.0, False),
        ("@ != `true`", 1, True),
        ("@ == `true`", True, True),
        ("@ == `1`", 1.0, True),
        ("@ > `0`", 1.0, True),
        ("!@", 0.0, False),
        ("!@", 0, False),
        ("!@", "", True),
        ("!@", None, True),
    ],
)
def test_a_number_is_never_taken_for_true_or_false(expression, value, expected):
    assert search(expression, value, {}) is expected


def test_more_paths_than_jmespath_caches_are_all_read():
    for number in range(600):
        assert search(f"field_{number}", {f"field_{number}": number}, {}) == number
