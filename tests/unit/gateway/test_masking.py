import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagbell.core.reasons import Reject
from dagbell.gateway.masking.messages import mask_message
from dagbell.reading.rules import ReadingRules
from dagbell.sqs.messages import Attribute, Message
from tests.support import events as e


def mask(body, attributes=None, **rules):
    message = Message(
        id="m1",
        receipt="",
        body=body if isinstance(body, str) else json.dumps(body),
        attributes={name: Attribute.of_text(text) for name, text in (attributes or {}).items()},
        group=None,
        sent_at=0,
        receive_count=1,
    )
    return mask_message(message, ReadingRules(**rules))


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (
            {"record_id": "ord_1", "email": "a@example.com"},
            {"record_id": "ord_1", "email": "<e-mail address>"},
        ),
        ({"recordId": "ord_1"}, {"recordId": "<text of 5 characters>"}),
        ({"record_id": 1.5, "event_id": None}, {"record_id": "<decimal number>", "event_id": None}),
        ({"record_ids": [7, 4111111111111111]}, {"record_ids": [7, "<card number>"]}),
        (
            {"record_ids": [*range(9), "a b"]},
            {"record_ids": [0, 1, 2, 3, 4, "<5 more, of which item 10 is <text of 3 characters>>"]},
        ),
        ({"Ann Smith": {"total": 5}}, {"<key 1>": {"total": "<integer>"}}),
        (
            '{"record_id": "ord_1"',
            "<broken JSON of 21 characters: Expecting ',' delimiter, character 22>",
        ),
        ("ord_1\n", "ord_1"),
        ("Ann", "<text of 3 characters>"),
        ("[" * 100_000, "<JSON of 100000 characters, nested too deeply or with too long a number>"),
        (
            {"Type": "Notification", "MessageId": "Ann", "Message": '{"order_id": 5}'},
            {
                "Type": "Notification",
                "MessageId": "<text of 3 characters>",
                "Message": {"<JSON in a string>": {"order_id": "<integer>"}},
            },
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_masked_body_still_shows_what_is_wrong(body, shown):
    assert mask(body)["body"] == shown


def test_a_workflows_own_paths_make_their_keys_and_ids_known():
    masked = mask({"widget": {"serial": "W7", "maker": "W8"}}, id_path="widget.serial")

    assert masked["body"] == {"widget": {"serial": "W7", "<key 2>": "<text of 2 characters>"}}


def test_a_loose_id_pattern_does_not_unmask():
    assert "ann@" not in json.dumps(mask({"record_id": "ann@example.com"}, id_pattern=".+"))


def test_a_huge_body_gives_a_small_view():
    body = {f"k{n}": {f"k{m}": ["x"] * 20 for m in range(50)} for n in range(50)}

    assert len(json.dumps(mask(body))) < 15_000


PRIVATE = [
    "Zelda",
    "Ms.",
    "zelda_quill1985",
    "zelda-quill-1984-03-12",
    "Zelda Quill",
    "12 Harbour Road",
    "zelda@example.com",
    "905-674-3793",
    "501800000009",
    "\x1b[2JZelda",
]
PLACES = [
    lambda text: text,
    lambda text: f'{{"note": "{text}',
    lambda text: {text: [text, {"id": text, "source": text, "time": text, "event_id": text}]},
    lambda text: {"record_id": "ord_1", "query": f"UPDATE t SET name = '{text}'"},
    e.sns,
    lambda text: e.sns(e.eventbridge({"detail": json.dumps({text: text})}, text, text, text), text),
    lambda text: e.cloud_event(text, text, data=text),
]


@pytest.mark.parametrize("text", PRIVATE)
def test_free_text_never_comes_through_wherever_it_is(text):
    forged = {text: text, "dagbell.reason": f"expired: {text}", "dagbell.message_id": text}
    for place in PLACES:
        assert text not in str(mask(place(text), forged))
        assert "Zelda" not in str(mask(place(text), forged))


documents = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text().map("{} secret".format),
    lambda inner: (
        st.lists(inner, max_size=7)
        | inner.map(json.dumps)
        | st.dictionaries(st.sampled_from(["id", "Message", "record_id", "secret"]), inner)
    ),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(documents)
def test_any_structure_is_masked(document):
    assert "secret" not in json.dumps(mask(json.dumps(document)))


def test_the_view_names_the_broken_rule_and_not_what_the_letter_claims():
    masked = mask({"record_id": "inv_1 "}, {"dagbell.reason": "invalid_id: (Zelda)"})

    assert masked["body"] == {"record_id": "<text of 6 characters that ends with a space>"}
    assert masked["detail"] == "the ID ends with a space, which the default rule does not admit"


@pytest.mark.parametrize("key", ["shipment_id", "waybillId", "purchase_widget_ids", "LeaseID"])
def test_a_key_that_names_an_id_is_shown(key):
    assert mask({key: 1})["body"] == {key: "<integer>"}


@pytest.mark.parametrize("key", ["david", "Sigrid", "zelda_quill_id"])
def test_a_name_that_ends_in_id_is_not(key):
    assert mask({key: 1})["body"] == {"<key 1>": "<integer>"}


@pytest.mark.parametrize(
    "card", ["4222222222222", "30569309025904", "6011000990139424009", "card:4222222222222"]
)
def test_a_card_of_any_length_is_hidden_even_if_it_ran(card):
    masked = mask({"record_id": card})

    assert (masked["record_ids"], masked["body"]) == ([], {"record_id": "<card number>"})


@pytest.mark.parametrize("rules", [{}, {"screen": False}, {"id_pattern": ".+"}])
@pytest.mark.parametrize("content", [{"email": "ann@example.com"}, "ann@example.com"])
def test_nothing_encoded_is_shown_whatever_the_rules(content, rules):
    encoded = e.in_base64(content)

    for body in (encoded, {"record_id": encoded}, {"record_id": "a", "event_id": encoded}):
        assert encoded not in str(mask(body, **rules))


def test_masking_reads_records_and_attributes_as_the_function_does():
    assert mask(e.kafka({"a": 1}), id_path="key")["record_ids"] == ["ord_1"]
    masked = mask({"a": 1}, {"order": "ord_2"}, id_path="envelope().attributes.order")
    assert masked["record_ids"] == ["ord_2"]


@pytest.mark.parametrize(
    ("named", "shown"),
    [
        ("s3://in/a.csv, s3://in/b.csv", "the window lacked s3://in/a.csv, s3://in/b.csv"),
        ("ord_1 and 2 more", "the window lacked ord_1 and 2 more"),
        ("ann@example.com", None),
        ("Ann Smith of Elm Street", None),
    ],
)
def test_an_incomplete_window_shows_what_it_lacked_if_that_is_record_ids(named, shown):
    reason = f"incomplete: {Reject.INCOMPLETE.advice} (missing {named})"

    assert mask({"record_ids": ["ord_2"]}, {"dagbell.reason": reason})["detail"] == shown
