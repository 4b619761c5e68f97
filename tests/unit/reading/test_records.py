"""Records from EventBridge Pipes and S3, whose fields are decoded in place."""

import json

import pytest

from dagbell.core.reasons import Ignore, Reject
from dagbell.core.runs import Event
from dagbell.reading.bodies import read_body
from dagbell.reading.rules import ReadingRules
from tests.support import events as e

ORDER = {"id": "ord_2", "op": "c"}
NATIVE = {"record_id": "ord_3"}


def read(body, **rules):
    (reading,) = read_body(json.dumps(body), "m1", ReadingRules(**rules))
    return reading


def found(body, **rules):
    reading = read(body, **rules)
    return reading.skip or (reading.event.id, *reading.event.record_ids)


@pytest.mark.parametrize(
    ("body", "rules", "expected"),
    [
        (e.kafka({}), {"id_path": "key"}, ("t/0/9", "ord_1")),
        (e.kafka({}) | {"partition": "0"}, {"id_path": "key"}, ("t/0/9", "ord_1")),
        ([e.kafka(ORDER, key={"id": 5})], {"id_path": "key.id"}, ("t/0/9", "5")),
        (e.kafka(ORDER), {"id_path": "value.id"}, ("t/0/9", "ord_2")),
        (e.kafka(ORDER), {"id_path": "value"}, Reject.INVALID_ID),
        (e.kinesis(ORDER), {"id_path": "data.id"}, ("shard-0:49", "ord_2")),
        (e.sqs_record(ORDER), {"id_path": "body.id"}, ("sqs-1", "ord_2")),
        (e.kafka(None), {"id_path": "key", "match": "value"}, Ignore.NO_MATCH),
        (e.kafka(ORDER), {"id_path": "key", "match": "key != 'ord_1'"}, Ignore.NO_MATCH),
        (e.kafka(ORDER), {"id_path": "key", "match": "topic && value.op != 'c'"}, Ignore.NO_MATCH),
        # With no id_path, the content is a message.
        (e.kafka(NATIVE), {}, ("t/0/9", "ord_3")),
        (e.kinesis("ord_4"), {}, ("shard-0:49", "ord_4")),
        (e.sqs_record(e.sns(NATIVE)), {}, ("sns-1", "ord_3")),
        (e.kafka(NATIVE | ORDER), {"match": "op == 'c'"}, ("t/0/9", "ord_3")),
        (e.kafka(NATIVE | ORDER), {"match": "value.op != 'c'"}, Ignore.NO_MATCH),
        (e.kafka(NATIVE), {"match": "topic == 'other'"}, Ignore.NO_MATCH),
        (e.kafka(None), {}, Reject.NO_ID),
        (e.kafka(b"\xff\xfe"), {}, Reject.UNREADABLE),
        (
            e.cloud_event(data=e.in_base64(NATIVE), datacontentencoding="Base64"),
            {},
            ("ce-1", "ord_3"),
        ),
        (
            e.s3("dt/my+file.csv"),
            {"id_path": "s3.object.key", "id_pattern": ".+"},
            ("0A", "dt/my file.csv"),
        ),
        (e.s3("dt%3D1"), {"match": "s3.object.key == 'dt=1'"}, ("0A", "s3://bucket/dt=1")),
        (e.s3_record("in/new/", size=0), {}, Ignore.S3_FOLDER),
        (e.s3_record("in/new/", "ObjectRemoved:Delete", size=None), {}, Ignore.S3_FOLDER),
        (e.s3_by_eventbridge("in_$folder$", size=0), {}, Ignore.S3_FOLDER),
        (e.s3_record("in/odd/", size=5), {}, ("0A", "s3://bucket/in/odd/")),
        (e.s3_record("in/_SUCCESS", size=0), {}, ("0A", "s3://bucket/in/_SUCCESS")),
    ],
)
def test_records_are_read_decoded(body, rules, expected):
    assert found(body, **rules) == expected


def test_a_key_with_a_space_is_refused_with_the_rule_that_it_breaks():
    reading = read(e.s3("dt/my+file.csv"), id_path="s3.object.key")

    assert "id_pattern" in reading.skip.advice
    assert reading.detail == "the ID holds a space, which the default rule does not admit"


@pytest.mark.parametrize(
    ("body", "rules", "event"),
    [
        (e.kinesis(ORDER), {"id_path": "partitionKey"}, Event("m1", ("ord_7",))),
        ([e.kinesis(ORDER)], {"id_path": "partitionKey"}, Event("m1", ("ord_7",), ("0",))),
        (e.sqs_record("ord_1"), {"id_path": "body"}, Event("m1", ("ord_1",))),
        (e.kafka({}, key=b"\0\0\0*"), {"id_path": "key"}, Event("m1", ("AAAAKg==",))),
        (e.kafka({}), {"id_path": "offset", "event_id_path": "key"}, Event("b3JkXzE=", ("9",))),
        (e.kafka({}), {"id_path": "offset", "match": "key == 'b3JkXzE='"}, Event("m1", ("9",))),
        (
            e.sqs_record(ORDER),
            {"id_path": "messageId", "match": "contains(body, 'ord_')"},
            Event("m1", ("sqs-1",)),
        ),
        (
            e.s3("dt%3D1"),
            {"match": "starts_with(s3.object.key, 'dt%3D')"},
            Event("0A", ("s3://bucket/dt=1",), ("s3://bucket/dt=1", "", "ObjectCreated:Put")),
        ),
        ({"payload": {"after": {"id": 7}}}, {"id_path": "payload.after.id"}, Event("m1", ("7",))),
    ],
)
def test_settings_that_worked_on_the_first_release_keep_their_identity(body, rules, event):
    reading = read(body, **rules)

    assert (reading.event, reading.skip) == (event, None)
