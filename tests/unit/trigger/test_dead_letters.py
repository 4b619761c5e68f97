"""Bad messages reach the dead-letter queue whole, or stay where they are."""

import json

import pytest

from dagbell.core.deferrals import Defer
from dagbell.core.reasons import Reject
from dagbell.reading.rules import ReadingRules
from dagbell.sqs.dead_letters import MAX_QUEUED_BYTES, dead_letter, redriven
from dagbell.sqs.messages import MAX_MESSAGE_BYTES, Attribute, Message
from tests.support.harness import reason_of


def test_good_unreadable_good_is_two_runs_and_one_dead_letter(trigger):
    bad = trigger.message('{"record_id": ', attributes={"trace": "t-1"})

    assert trigger.invoke(trigger.message("ord_1"), bad, trigger.message("ord_2")) == []

    (letter,), detail = trigger.dead_letters(), trigger.logs("rejected")[0]["detail"]
    assert "JSON" in detail
    assert trigger.runs() == [["ord_1"], ["ord_2"]]
    assert letter["Body"] == '{"record_id": '
    assert {name: each["StringValue"] for name, each in letter["MessageAttributes"].items()} == {
        "trace": "t-1",
        "dagbell.message_id": bad["messageId"],
        "dagbell.reason": f"unreadable: {Reject.UNREADABLE.advice} ({detail})",
    }


def test_a_card_numbers_reason_points_to_the_screen(trigger):
    trigger.invoke(trigger.message("4111111111111111"))

    assert "leave that kind out of screen" in reason_of(trigger.dead_letters()[0])


def test_if_the_dlq_cannot_be_written_the_message_stays(trigger):
    trigger.sqs.delete_queue(QueueUrl=trigger.settings.dead_letter_queue_url)
    bad = trigger.message("{")

    assert trigger.invoke(bad, trigger.message("ord_1")) == [bad]
    assert trigger.reasons() == ["dlq_unwritable"]
    assert (trigger.total("Faults"), trigger.total("Rejected")) == (1, 0)


def test_an_entry_that_the_dlq_does_not_confirm_stays(trigger):
    def fail_the_first(parsed, **_):
        entry = parsed["Successful"].pop(0)
        parsed["Failed"] = [{"Id": entry["Id"], "Code": "InternalError", "SenderFault": False}]

    trigger.on_aws("after-call.sqs.SendMessageBatch", fail_the_first)
    first, second = trigger.message("{"), trigger.message("[")

    assert trigger.invoke(first, second) == [first]


def test_a_redriven_message_keeps_its_identity(make_trigger):
    trigger = make_trigger(dag_id="strict_orders", max_ids_per_run=1)
    trigger.invoke(trigger.message({"record_ids": ["ord_1", "inv_1"]}))
    (letter,) = trigger.dead_letters()
    trigger.airflow.dags["strict_orders"].id_pattern = ".*"

    carried = {name: each["StringValue"] for name, each in letter["MessageAttributes"].items()}
    assert trigger.invoke(trigger.message(letter["Body"], attributes=carried)) == []
    assert trigger.runs() == [["ord_1"], ["inv_1"]]


def test_ten_attributes_are_folded_into_one_without_loss(trigger):
    attributes = {f"a{n}": f'"é\n{n}' for n in range(9)} | {"raw": b"\x00\xff\n"}
    trigger.invoke(trigger.message("{", attributes=attributes))

    folded = trigger.dead_letters()[0]["MessageAttributes"]["dagbell.attributes"]["BinaryValue"]
    index, _, values = folded.partition(b"\n")
    unfolded = {}
    for name, data_type, length in json.loads(index):
        value, values = values[:length], values[length:]
        unfolded[name] = value if data_type == "Binary" else value.decode()
    assert unfolded == attributes


@pytest.mark.parametrize("count", [8, 9, 10])
def test_a_match_on_attributes_still_holds_after_folding_and_redrives(make_trigger, count):
    rules = ReadingRules(id_path="id", match="envelope().attributes.kind == 'payé'")
    trigger = make_trigger(dag_id="strict_orders", rules=rules)
    attributes = {f"a{n}": b"\xff\n" for n in range(count - 1)} | {"kind": "payé"}
    record = trigger.message({"id": "inv_1"}, attributes=attributes)

    for _ in range(2):
        trigger.invoke(record)
        (letter,) = trigger.dead_letters()
        copy = redriven(Message.from_sqs(letter))
        carried = {
            name: each.value if each.data_type == "Binary" else each.value.decode()
            for name, each in copy.attributes.items()
        }
        record = trigger.message(copy.body, attributes=carried)
    trigger.airflow.dags["strict_orders"].id_pattern = ".*"

    assert trigger.invoke(record) == []
    assert trigger.runs() == [["inv_1"]]


@pytest.mark.parametrize(
    "value",
    ["text", b"\xff", b"{}", b"7", b"[[1]]", b'[["a", "String", 0.5]]', b"[" * 100_000],
    ids=lambda value: repr(value[:24]),
)
def test_a_producers_own_attribute_of_the_folded_name_does_no_harm(trigger, value):
    assert trigger.invoke(trigger.message("ord_1", attributes={"dagbell.attributes": value})) == []
    assert trigger.runs() == [["ord_1"]]


@pytest.mark.parametrize("reason", Reject)
def test_the_largest_message_still_fits_the_dlq(reason):
    attributes = {f"{n}" * 256: Attribute("String", b'"' * 100_000) for n in range(10)}
    body = "x" * (MAX_QUEUED_BYTES - 10 * (256 + len("String") + 100_000))
    message = Message(
        id="i" * 100,
        receipt="",
        body=body,
        attributes=attributes,
        group="g" * 128,
        sent_at=0,
        receive_count=1,
    )

    letter = dead_letter(message, reason, f"last failure: {max(Defer, key=len)}")

    assert MAX_QUEUED_BYTES < letter.size <= MAX_MESSAGE_BYTES


def test_several_large_or_deep_bodies_reach_the_dlq_and_spare_their_batch(trigger):
    bodies = ["x" * MAX_QUEUED_BYTES, "[" * 400_000 + "]" * 400_000, '{"a":' * 150_000]

    assert trigger.invoke(*map(trigger.message, [*bodies, "ord_1"])) == []
    assert trigger.runs() == [["ord_1"]]
    assert [letter["Body"] for letter in trigger.dead_letters()] == bodies
