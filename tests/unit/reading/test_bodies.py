import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagbell.core.reasons import Reject
from dagbell.core.runs import Event
from dagbell.reading.bodies import Reading, read_body
from dagbell.reading.ids import record_id
from dagbell.reading.rules import ReadingRules


def read(body):
    (reading,) = read_body(body, "m1", ReadingRules())
    return reading


@pytest.mark.parametrize(
    ("body", "event"),
    [
        ('{"record_id": "ord_1"}', Event("m1", ("ord_1",))),
        ('{"record_ids": ["b", "a"], "event_id": "e1"}', Event("e1", ("b", "a"))),
        ('{"record_id": 9007199254740993, "event_id": 5}', Event("5", ("9007199254740993",))),
        ('{"record_id": "a", "record_ids": null, "event_id": null}', Event("m1", ("a",))),
        ('{"record_id": "a", "record_ids": []}', Event("m1", ("a",))),
        ('\ufeff {"record_id": 0}\r\n', Event("m1", ("0",))),
        ("ord_1\n", Event("m1", ("ord_1",))),
        ('"ord_1"', Event("m1", ("ord_1",))),
        ("007", Event("m1", ("007",))),
        ("1e5", Event("m1", ("1e5",))),
    ],
)
def test_native_messages(body, event):
    assert read(body) == Reading(event)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"record_id": "a"', Reject.UNREADABLE),
        ("{'record_id': 'a'}", Reject.UNREADABLE),
        ('{"record_id": ' + "9" * 5000 + "}", Reject.UNREADABLE),
        ("{}", Reject.NO_ID),
        ("null", Reject.NO_ID),
        ('{"recordId": "a"}', Reject.NO_ID),
        ('{"record_ids": []}', Reject.NO_ID),
        ('{"record_id": "a", "record_ids": ["b"]}', Reject.AMBIGUOUS),
        ('{"record_id": "a", "record_id": "b"}', Reject.AMBIGUOUS),
        ('{"record_ids": "ab"}', Reject.INVALID_ID),
        ('{"record_ids": ["a", null]}', Reject.INVALID_ID),
        ('{"record_id": 1.0}', Reject.INVALID_ID),
        ("true", Reject.INVALID_ID),
        ("two words", Reject.INVALID_ID),
        ('{"record_id": "a", "event_id": ""}', Reject.INVALID_EVENT_ID),
        ('{"record_id": "a", "event_id": {}}', Reject.INVALID_EVENT_ID),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_be_read_has_a_reason(body, reason):
    assert read(body).skip == reason


seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
ids = st.from_regex(r"[a-z]{1,4}_[a-z0-9]{1,8}", fullmatch=True) | st.integers(0, 10**12)
keys = st.sampled_from(["record_id", "record_ids", "event_id"]) | st.text(max_size=5)
documents = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text() | ids,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


@seeded
@given(st.text() | documents.map(json.dumps))
def test_any_body_gives_valid_ids_or_a_reason(body):
    readings = read_body(body, "m1", ReadingRules())

    assert readings
    for reading in readings:
        assert reading.skip or reading.event.record_ids
        assert all(record_id(each) == each for each in reading.event.record_ids)


@seeded
@given(
    record_ids=st.lists(ids, min_size=1, max_size=5),
    extra=st.dictionaries(st.text().map("x{}".format), documents, max_size=3),
    indent=st.sampled_from([None, 2, "\t"]),
    padding=st.sampled_from(["", "\ufeff", " \r\n"]),
)
def test_layout_and_extra_fields_never_change_the_event(record_ids, extra, indent, padding):
    reading = read(padding + json.dumps({**extra, "record_ids": record_ids}, indent=indent))

    assert (reading.event, reading.skip) == (Event("m1", tuple(map(str, record_ids))), None)
    assert reading.dropped_fields == len(extra)
