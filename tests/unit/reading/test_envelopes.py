import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagbell.core.reasons import Ignore, Reject
from dagbell.reading.bodies import read_body
from dagbell.reading.rules import ReadingRules
from tests.support import events as e
from tests.support.harness import reason_of

ORDER = {"record_id": "ord_1"}


def read(body, message_id="m1", **rules):
    return read_body(json.dumps(body), message_id, ReadingRules(**rules))


def found(body, **rules):
    return [each.skip or (each.event.id, *each.event.record_ids) for each in read(body, **rules)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (e.sns(ORDER), [("sns-1", "ord_1")]),
        (e.sns("ord_1"), [("sns-1", "ord_1")]),
        (e.sns(ORDER | {"event_id": "own"}), [("own", "ord_1")]),
        ({"Records": [{"EventSource": "aws:sns", "Sns": e.sns(ORDER)}]}, [("sns-1", "ord_1")]),
        (e.eventbridge(ORDER), [("eb-1", "ord_1")]),
        (e.cloud_event(data=ORDER), [("ce-1", "ord_1")]),
        (e.cloud_event(data_base64=base64.b64encode(b"ord_1").decode()), [("ce-1", "ord_1")]),
        ([e.cloud_event("a", data=1), e.cloud_event("b", data=2)], [("a", "1"), ("b", "2")]),
        (e.sns(e.eventbridge(e.cloud_event(data=ORDER))), [("ce-1", "ord_1")]),
        (json.dumps(ORDER), [("m1", "ord_1")]),
        (e.s3("dt%3D1/a+b.csv"), [("0A", "s3://bucket/dt=1/a b.csv")]),
        (e.sns(e.s3("100%2525%2B.csv")), [("0A", "s3://bucket/100%25+.csv")]),
        (e.s3_by_eventbridge("dt=1/a+b %20.csv"), [("0A", "s3://bucket/dt=1/a+b %20.csv")]),
        (
            e.s3("a", "ann%40example.com", "b"),
            [("0A", "s3://bucket/a"), Reject.PERSONAL_DATA, ("0A", "s3://bucket/b")],
        ),
        (e.dynamodb(id={"N": "101"}), [("ddb-1", "101")]),
        ([e.dynamodb(sk={"N": "2"}, pk={"S": "ord_1"})], [("ddb-1", "ord_1/2")]),
        (e.S3_TEST, [Ignore.S3_TEST]),
        (e.sns(e.S3_TEST), [Ignore.S3_TEST]),
        ([], [Ignore.EMPTY]),
        (e.S3_POINTER, [Reject.S3_POINTER]),
        (e.sns(e.S3_POINTER), [Reject.S3_POINTER]),
        (e.sns("{"), [Reject.UNREADABLE]),
        (e.cloud_event(data_base64="not base64"), [Reject.UNREADABLE]),
        (e.cloud_event(), [Reject.NO_ID]),
        (e.eventbridge({"order": "ord_1"}), [Reject.NO_ID]),
        (["ord_1"], [Reject.NO_ID]),
    ],
)
def test_envelopes_need_no_configuration(body, expected):
    assert found(body) == expected


def test_endless_wrapping_is_unreadable():
    body = ORDER
    for _ in range(50):
        body = e.eventbridge(body)

    assert found(body) == [Reject.UNREADABLE]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (e.sns(ORDER), e.sns(ORDER), True),
        (e.sns(ORDER), e.sns(ORDER, "sns-2"), False),
        (e.s3("k"), e.sns(e.s3("k")), True),
        (e.s3_by_eventbridge("k"), e.s3_by_eventbridge("k", "eb-2"), True),
        (e.s3_record("k"), e.s3_record("k", sequencer="0B"), False),
        (e.s3_record("k"), e.s3_record("k", versionId="v2"), False),
        (e.s3_record("k"), e.s3_record("k", "ObjectRemoved:Delete"), False),
        (e.s3_record("k", sequencer=None), e.s3_record("k", sequencer=None), False),
        (e.cloud_event(data=ORDER), e.cloud_event(source="/other", data=ORDER), False),
    ],
)
def test_identity_is_the_innermost_envelopes(first, second, same):
    assert (read(first, "m1")[0].event == read(second, "m2")[0].event) is same


def test_equal_records_in_one_message_are_separate_events():
    first, second = read([ORDER, ORDER])

    assert first.event != second.event


CHANGES = {
    "id_path": "after.id",
    "event_id_path": "[source.file, source.pos]",
    "match": "op == 'c' || op == 'u'",
}


@pytest.mark.parametrize(
    ("body", "rules", "expected"),
    [
        (e.row_change("u", 1004), CHANGES, [("bin.3/154", "1004")]),
        (e.sns(e.row_change("c", 1004)), CHANGES, [("bin.3/154", "1004")]),
        (e.row_change("c", 1004, position=None), CHANGES, [("m1", "1004")]),
        (e.row_change("d", 1004), CHANGES, [Ignore.NO_MATCH]),
        (e.row_change("c", None), CHANGES, [Reject.NO_ID]),
        (e.row_change("c", 1, position=1.5), CHANGES, [Reject.INVALID_EVENT_ID]),
        ({"record_ids": ["a"], "event_id": "e"}, CHANGES, [("e", "a")]),
        (e.sns("heartbeat"), CHANGES, [Ignore.NO_MATCH]),
        (e.sns("heartbeat"), {"id_path": "id"}, [Reject.NO_ID]),
        (base64.b64encode(b'{"email": "ann@example.com"}').decode(), {}, [Reject.ENCODED_DOCUMENT]),
        ({"record_ids": ["a"], "event_id": "e"}, {"match": "record_id && paid"}, [("e", "a")]),
        ("ord_1", CHANGES, [("m1", "ord_1")]),
        (ORDER, {"match": "starts_with(record_id, 'inv')"}, [Ignore.NO_MATCH]),
        (ORDER | {"n": 0}, {"match": "n"}, [("m1", "ord_1")]),
        (ORDER | {"n": 0}, {"match": "starts_with(n, 'a')"}, [Reject.PATH_FAILED]),
        (ORDER | {"n": "a"}, {"match": "n > `1`"}, [Reject.PATH_FAILED]),
        (e.row_change("c", 1), {"id_path": "after"}, [Reject.INVALID_ID]),
        (e.row_change("c", 1), {"id_path": "after.email"}, [Reject.PERSONAL_DATA]),
        ({"lines": [{"id": 1}, {"id": 2}]}, {"id_path": "lines[].id"}, [("m1", "1", "2")]),
        ([{"id": 1}, {"id": 2}], {"id_path": "[].id"}, [("m1", "1", "2")]),
        ([{"id": 1}, {"id": 2}], {"id_path": "id"}, [("m1", "1"), ("m1", "2")]),
        (e.s3_by_eventbridge("k"), {"match": "object.key == 'other'"}, [Ignore.NO_MATCH]),
        (
            e.dynamodb(action="REMOVE", id={"S": "a"}),
            {"match": "eventName != 'REMOVE'"},
            [Ignore.NO_MATCH],
        ),
    ],
)
def test_paths_and_match_read_the_payload(body, rules, expected):
    assert found(body, **rules) == expected


def test_test_events_are_ignored_and_a_pointer_is_named_while_the_real_ones_run(trigger):
    bodies = [e.S3_TEST, e.s3("a", "b"), e.sns(e.S3_TEST), e.S3_POINTER]

    assert trigger.invoke(*map(trigger.message, bodies)) == []
    assert trigger.runs() == [["s3://bucket/a"], ["s3://bucket/b"]]
    assert trigger.total("Ignored") == 2
    (letter,) = trigger.dead_letters()
    assert "extended client" in reason_of(letter)


def test_a_message_with_one_bad_record_runs_the_others_before_it_is_dead_lettered(trigger):
    message = trigger.message([ORDER, {"record_id": "a b"}])
    dag = trigger.airflow.dags.pop("process_orders")
    assert (trigger.invoke(message), trigger.dead_letters()) == ([message], [])

    trigger.airflow.dags["process_orders"] = dag
    assert trigger.invoke(message) == []
    assert (trigger.runs(), len(trigger.dead_letters())) == ([["ord_1"]], 1)


def test_a_change_events_values_stay_hidden(make_trigger):
    trigger = make_trigger(rules=ReadingRules(**CHANGES | {"event_id_path": "source.query"}))

    trigger.invoke(trigger.message(e.row_change("u", 7)), trigger.message(e.row_change("d", 8)))

    assert trigger.runs() == [["7"]]
    assert "ann@example.com" not in trigger.output() + repr(trigger.airflow.requests)


def damage(value, data):
    """The value with one of its parts, at any depth, replaced."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 4)):
        key = data.draw(
            st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))
        )
        value = value.copy()
        value[key] = damage(value[key], data)
        return value
    return data.draw(
        st.sampled_from([None, True, 1.5, 7, "", "\ud800", "{", [], [None], {}, {"S": 1}])
    )


WHOLE = [
    e.s3("a", "b"),
    e.s3_by_eventbridge("k"),
    e.eventbridge(e.cloud_event(data=e.row_change("c", 1))),
    [e.dynamodb(id={"S": "a"}), e.cloud_event(data_base64="YQ==")],
    e.sns(ORDER),
    e.S3_POINTER,
]


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.sampled_from(WHOLE), st.sampled_from([{}, CHANGES]), st.data())
def test_a_damaged_envelope_gives_ids_or_a_reason(body, rules, data):
    readings = read(damage(body, data), **rules)

    assert readings
    assert all(each.skip or each.event.record_ids for each in readings)
