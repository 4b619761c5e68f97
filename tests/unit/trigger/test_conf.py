"""`conf` and `id_format` through the whole function."""

from dataclasses import replace

import pytest

from dagbell.reading.shaping import Shaping
from fakes.server import Response
from tests.support.harness import creating_runs, reason_of

BY_SHOP = Shaping(id_format="{shop}_{number}", conf={"shop": "{shop}", "env": "prod"})


def confs(trigger):
    return [run["conf"] for run in trigger.airflow.runs("process_orders")]


def deploy(trigger, shaping):
    trigger.settings = replace(trigger.settings, shaping=shaping)
    trigger.function = trigger.another_function()


@pytest.mark.parametrize(("version", "end"), [(3, ', "logical_date": null}'), (2, "}")])
def test_without_these_keys_the_request_is_that_of_0_1_0(make_trigger, version, end):
    trigger = make_trigger(version)

    trigger.invoke(trigger.message('{"record_ids": ["ord_1", 2], "event_id": "checkout-7f3a"}'))

    assert trigger.calls("POST", "/dagRuns")[0].body.decode() == (
        '{"dag_run_id": "dagbell__63b9097549322b4ad87d04e3de4f78d7", '
        '"conf": {"record_ids": ["ord_1", "2"]}' + end
    )


@pytest.mark.parametrize("pack", [False, True])
def test_ids_share_a_run_only_if_they_give_the_same_conf(make_trigger, pack):
    trigger = make_trigger(pack=pack, shaping=BY_SHOP)

    assert trigger.invoke(trigger.message({"record_ids": ["a_1", "b_1", "a_2"]})) == []
    assert confs(trigger) == [
        {"record_ids": ["a_1", "a_2"], "env": "prod", "shop": "a"},
        {"record_ids": ["b_1"], "env": "prod", "shop": "b"},
    ]


@pytest.mark.parametrize(
    ("fifo", "runs"), [(False, [["a_1", "a_2"], ["b_1"]]), (True, [["a_1"], ["b_1"], ["a_2"]])]
)
def test_a_pack_is_divided_by_conf_and_keeps_fifo_order(make_trigger, fifo, runs):
    trigger = make_trigger(pack=True, fifo=fifo, shaping=BY_SHOP)

    trigger.invoke(*(trigger.message(each, group="g") for each in ("a_1", "b_1", "a_2")))

    assert trigger.runs() == runs


def test_an_id_that_does_not_fit_is_a_dead_letter_and_its_event_starts_nothing(make_trigger):
    trigger = make_trigger(shaping=BY_SHOP)

    assert trigger.invoke(trigger.message({"record_ids": ["a_1", "odd"]})) == []
    assert reason_of(trigger.dead_letters()[0]).startswith("wrong_id_format")
    assert trigger.runs() == []


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("pack", [False, True])
def test_a_refused_piece_is_the_events_fault(make_trigger, version, pack):
    trigger = make_trigger(version, pack=pack, shaping=BY_SHOP)
    trigger.airflow.dags["process_orders"].params = {"shop": "^a$"}

    assert trigger.invoke(trigger.message("secret_1"), trigger.message("a_1")) == []
    assert reason_of(trigger.dead_letters()[0]).endswith("(param shop)")
    assert trigger.runs() == [["a_1"]]


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("wrong", [{}, {"env": "porduction"}], ids=["missing", "refused"])
def test_a_wrong_conf_makes_messages_wait_and_they_run_once_it_is_fixed(make_trigger, pack, wrong):
    trigger = make_trigger(pack=pack, shaping=Shaping(conf=wrong))
    trigger.airflow.dags["process_orders"].params = {"env": "^prod$"}
    messages = [trigger.message("ord_1"), trigger.message("ord_2")]

    assert trigger.invoke(*messages) == messages
    assert {(each["reason"], each["detail"]) for each in trigger.logs("deferred")} == {
        ("params_unmet", "param env")
    }
    assert len(trigger.calls("POST", "/dagRuns")) == 1

    deploy(trigger, Shaping(conf={"env": "prod"}))
    assert trigger.invoke(*messages) == []
    assert trigger.ran() == ["ord_1", "ord_2"]
    assert {each["env"] for each in confs(trigger)} == {"prod"}


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("changed", [Shaping(conf={"env": "new"}), BY_SHOP])
def test_a_change_that_keeps_an_events_ids_together_runs_nothing_twice(make_trigger, pack, changed):
    trigger = make_trigger(pack=pack, shaping=Shaping(conf={"env": "old"}))
    message = trigger.message({"record_ids": ["a_1", "a_2"]})
    trigger.airflow.lose_reply = lambda request: request.target.endswith("/dagRuns")
    assert trigger.invoke(message) == [message]

    trigger.airflow.lose_reply = lambda _: False
    deploy(trigger, changed)

    assert trigger.invoke(message) == []
    assert confs(trigger) == [{"record_ids": ["a_1", "a_2"], "env": "old"}]


def test_a_sealed_pack_is_divided_by_a_conf_that_came_later(make_trigger):
    trigger = make_trigger(pack=True)
    messages = [trigger.message("a_1"), trigger.message("b_1")]
    trigger.airflow.interfere = creating_runs(Response(503))
    trigger.invoke(*messages)

    trigger.airflow.interfere = lambda _: None
    deploy(trigger, BY_SHOP)

    assert trigger.invoke(*messages) == []
    assert [(each["shop"], each["record_ids"]) for each in confs(trigger)] == [
        ("a", ["a_1"]),
        ("b", ["b_1"]),
    ]
