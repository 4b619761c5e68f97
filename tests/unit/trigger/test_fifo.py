"""Runs are created in each group's order, and one group's failure holds back no other."""

import pytest

from fakes.server import Response
from tests.support.harness import creating_runs


@pytest.fixture
def trigger(make_trigger):
    return make_trigger(fifo=True)


def in_groups(trigger, *bodies):
    return [trigger.message(body, group=body[0]) for body in bodies]


def test_a_failure_holds_its_own_group_only(trigger):
    a1, b1, a2, b2 = in_groups(trigger, "A1", "B1", "A2", "B2")
    trigger.airflow.interfere = creating_runs(Response(500), of="A1")

    assert trigger.invoke(a1, b1, a2, b2) == [a1, a2]
    assert len(trigger.calls("POST", "/dagRuns")) == 3
    assert trigger.reasons() == ["airflow_error", "group_held"]
    assert trigger.delays[a1["messageId"]] == trigger.delays[a2["messageId"]]

    trigger.airflow.interfere = lambda _: None
    assert trigger.invoke(a1, a2) == []
    assert trigger.runs() == [["B1"], ["B2"], ["A1"], ["A2"]]


def test_a_large_event_keeps_its_place(make_trigger):
    trigger = make_trigger(fifo=True, max_ids_per_run=1)

    trigger.invoke(
        trigger.message({"record_ids": ["a", "b"]}, group="g"), trigger.message("c", group="g")
    )

    assert trigger.runs() == [["a"], ["b"], ["c"]]


def test_a_held_message_does_not_expire_with_the_one_before_it(trigger):
    a1, a2 = in_groups(trigger, "A1", "A2")
    trigger.airflow.interfere = creating_runs(Response(500), of="A1")
    trigger.clock.now += 97 * 3600

    assert trigger.invoke(a1, a2) == [a2]


def test_dead_letters_of_one_group_can_all_be_listed_and_remember_it(trigger):
    messages = [trigger.message("{", group="tenant-7") for _ in range(12)]
    trigger.invoke(*messages, trigger.message("ord_1", group="tenant-7"))

    letters = trigger.dead_letters() + trigger.dead_letters()
    assert trigger.runs() == [["ord_1"]]
    assert len({letter["Attributes"]["MessageGroupId"] for letter in letters}) == 12
    assert {each["MessageAttributes"]["dagbell.group"]["StringValue"] for each in letters} == {
        "tenant-7"
    }


def test_a_redriven_message_that_fails_again_within_five_minutes_is_dead_lettered_again(trigger):
    first = trigger.message("{", group="g")
    again = trigger.message("{", group="g", attributes={"dagbell.message_id": first["messageId"]})

    trigger.invoke(first)
    trigger.invoke(again)

    assert len(trigger.dead_letters()) == 2


def test_groups_on_a_standard_queue_hold_nothing_back(make_trigger):
    trigger = make_trigger()
    a1, a2 = in_groups(trigger, "A1", "A2")
    trigger.airflow.interfere = creating_runs(Response(500), of="A1")

    assert trigger.invoke(a1, a2) == [a1]
