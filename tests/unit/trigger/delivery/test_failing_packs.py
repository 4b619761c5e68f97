"""A pack that Airflow keeps failing holds up only its bad event, and never runs a deleted one."""

from dataclasses import replace

import boto3
import pytest

from fakes.server import Response
from tests.support.harness import creating_runs, larger_than

HOUR = 3600
IDS = [f"ord_{n:02}" for n in range(20)]


@pytest.fixture
def trigger(make_trigger):
    return make_trigger(pack=True)


@pytest.fixture
def messages(trigger):
    return list(map(trigger.message, IDS))


def expire_in_an_outage(trigger, messages):
    trigger.airflow.interfere = creating_runs(Response(503))
    assert trigger.invoke(*messages) == messages
    trigger.clock.now += 97 * HOUR
    assert trigger.invoke(*messages) == []
    trigger.airflow.interfere = lambda _: None


def as_0_1_0_stored_them(trigger):
    """That release wrote no format on its packs, and no fate while their runs were failing."""
    table = boto3.resource("dynamodb").Table(trigger.settings.ledger_table)
    for item in table.scan()["Items"]:
        if item["key"].startswith("pack#"):
            del item["format"]
            table.put_item(Item=item)
        elif not item["key"].startswith("claim#"):
            table.delete_item(Key={"key": item["key"]})


@pytest.mark.parametrize("place", [0, 7, 19])
@pytest.mark.parametrize("status", [500, 400, 422])
def test_the_others_never_wait_for_an_id_that_airflow_fails(trigger, messages, place, status):
    trigger.airflow.interfere = creating_runs(Response(status, {"detail": ""}), of=IDS[place])

    assert trigger.invoke(*messages) == [messages[place]]
    assert len(trigger.calls("POST", "/dagRuns")) <= 11

    trigger.airflow.interfere = lambda _: None
    assert trigger.invoke(*messages) == []
    assert sorted(trigger.ran()) == IDS


@pytest.mark.parametrize("answer", [Response(413), Response(403, "<h1>Blocked</h1>")])
def test_a_pack_that_is_too_large_for_a_proxy_is_made_smaller(trigger, messages, answer):
    trigger.airflow.interfere = larger_than(200, answer)

    assert trigger.invoke(*messages) == []
    assert trigger.ran() == IDS


def test_a_pack_that_keeps_timing_out_shrinks_from_one_delivery_to_the_next(trigger, messages):
    trigger.airflow.interfere = larger_than(230, Response(504))

    trigger.settle(*messages, at_most=8)

    assert sorted(trigger.ran()) == IDS


def test_halving_goes_on_where_a_slow_delivery_stopped(trigger, messages):
    trigger.airflow.interfere = creating_runs(Response(500), of=IDS[0])
    trigger.invoke(trigger.message("warm_up"))
    trigger.slow_down(14)

    for _ in range(12):
        messages = trigger.invoke(*messages)
        trigger.clock.now += 5

    assert sorted(trigger.ran()) == [*IDS[1:], "warm_up"]


def test_when_airflow_fails_every_run_a_pack_costs_few_calls_and_stays_a_pack(trigger):
    message = trigger.message([{"record_id": n} for n in range(100)])
    trigger.airflow.interfere = creating_runs(Response(500))

    assert trigger.invoke(message) == [message]
    assert len(trigger.calls("POST", "/dagRuns")) <= 25

    trigger.airflow.interfere = lambda _: None
    assert trigger.invoke(message) == []
    assert (len(trigger.runs()), sorted(map(int, trigger.ran()))) == (2, list(range(100)))


@pytest.mark.parametrize("lands", ["first", "last"])
def test_a_request_that_timed_out_and_lands_later_doubles_nothing(trigger, messages, lands):
    trigger.airflow.interfere = creating_runs(Response(504))
    trigger.invoke(*messages)
    (late,) = trigger.calls("POST", "/dagRuns")

    def land_just_before_the_next(request):
        if request.method == "POST" and request is not late and lands == "first":
            trigger.airflow.answer(late)

    trigger.airflow.interfere = land_just_before_the_next
    assert trigger.invoke(*messages[:5]) == trigger.invoke(*messages[5:]) == []
    trigger.airflow.answer(late)

    assert trigger.runs() == ([IDS] if lands == "first" else [IDS[:5], IDS[5:]])


@pytest.mark.parametrize("sealed_by", ["this version", "0.1.0"])
@pytest.mark.parametrize("may_read", [True, False])
def test_a_redrive_runs_exactly_the_redriven_events(trigger, messages, sealed_by, may_read):
    if not may_read:
        least = [("can_edit", "DAG:process_orders"), ("can_create", "DAG Run:process_orders")]
        trigger.airflow.create_user("admin", "admin", least)
    expire_in_an_outage(trigger, messages)
    if sealed_by == "0.1.0":
        as_0_1_0_stored_them(trigger)

    assert trigger.invoke(trigger.redriven(messages[3])) == []
    assert trigger.invoke(*map(trigger.redriven, messages[3:6])) == []
    assert trigger.runs() == [IDS[3:4], IDS[4:6]]


def test_a_redrive_runs_under_the_settings_of_today(trigger, messages):
    expire_in_an_outage(trigger, messages)
    as_0_1_0_stored_them(trigger)
    trigger.settings = replace(trigger.settings, max_ids_per_run=8)

    trigger.settle(*map(trigger.redriven, messages), at_most=1)

    assert trigger.runs() == [IDS[:8], IDS[8:16], IDS[16:]]


def test_a_failing_pack_of_0_1_0_is_divided_too(trigger, messages):
    trigger.airflow.interfere = creating_runs(Response(503))
    trigger.invoke(*messages)
    as_0_1_0_stored_them(trigger)
    trigger.airflow.interfere = creating_runs(Response(500), of=IDS[-1])

    assert trigger.invoke(*messages[:4]) == []
    assert trigger.runs() == [IDS[:4]]


def test_of_two_events_for_one_record_only_the_redriven_one_runs(trigger):
    first, second = trigger.message("ord_1"), trigger.message("ord_1")
    trigger.airflow.interfere = creating_runs(Response(500))
    trigger.invoke(first, second)
    trigger.airflow.interfere = lambda _: None
    trigger.airflow.lose_reply = lambda request: request.method == "POST"
    redriven = trigger.redriven(first)
    trigger.invoke(redriven)

    trigger.airflow.lose_reply = lambda _: False
    assert (trigger.invoke(redriven), trigger.runs()) == ([], [["ord_1"]])
