"""One run per event, however the event is delivered."""

import pytest

from dagbell.core.runs import Event, runs_for
from fakes.server import Response
from tests.support.harness import creating_runs, reason_of


@pytest.mark.parametrize("version", [2, 3])
def test_ten_messages_are_ten_runs_over_one_connection(make_trigger, version):
    trigger = make_trigger(version)

    assert trigger.invoke(*(trigger.message(f"ord_{n}") for n in range(10))) == []
    assert trigger.invoke(trigger.message("ord_10")) == []

    assert trigger.runs() == [[f"ord_{n}"] for n in range(11)]
    assert len({request.client_port for request in trigger.airflow.requests}) == 1
    assert len(trigger.calls("POST", "/auth/token")) == (1 if version == 3 else 0)
    assert trigger.total("Started") == 11


def test_conf_holds_the_ids_and_nothing_else(trigger):
    trigger.invoke(trigger.message({"record_ids": ["b", 7, "a"], "note": "x", "total": 5}))

    (run,) = trigger.airflow.runs("process_orders")
    assert run["conf"] == {"record_ids": ["b", "7", "a"]}
    assert trigger.total("DroppedFields") == 2


@pytest.mark.parametrize("version", [2, 3])
def test_two_functions_given_one_message_make_one_run_and_both_delete_it(make_trigger, version):
    trigger = make_trigger(version)
    message = trigger.message("ord_1")

    assert trigger.invoke(message) == []
    assert trigger.invoke(message, function=trigger.another_function()) == []
    assert trigger.runs() == [["ord_1"]]
    assert trigger.total("Duplicates") == 1


def test_a_producers_retry_is_one_run(trigger):
    body = {"record_id": "ord_1", "event_id": "checkout-1"}

    assert trigger.invoke(trigger.message(body), trigger.message(body)) == []
    assert trigger.runs() == [["ord_1"]]


def test_a_records_second_update_is_new_work(trigger):
    trigger.invoke(trigger.message({"record_id": 42}), trigger.message({"record_id": 42}))

    assert trigger.runs() == [["42"], ["42"]]


def test_a_lost_reply_ends_in_one_run(trigger):
    message = trigger.message("ord_1")
    trigger.airflow.lose_reply = lambda request: request.target.endswith("/dagRuns")
    assert trigger.invoke(message) == [message]

    trigger.airflow.lose_reply = lambda _: False
    assert trigger.invoke(message) == []
    assert trigger.runs() == [["ord_1"]]


@pytest.mark.parametrize("may_read", [True, False])
def test_a_clash_of_dates_is_retried_and_never_deleted(make_trigger, may_read):
    trigger = make_trigger(2)
    if not may_read:
        least = [("can_edit", "DAG:process_orders"), ("can_create", "DAG Run:process_orders")]
        trigger.airflow.create_user("admin", "admin", least)
    message = trigger.message("ord_1")
    clash = Response(409, {"detail": "DAGRun logical date: '2026-01-01' already exists"})
    trigger.airflow.interfere = creating_runs(clash)

    assert trigger.invoke(message) == [message]
    assert trigger.reasons() == ["conflict"]


def test_a_paused_dag_gets_its_runs_and_stays_paused(make_trigger):
    trigger = make_trigger(dag_id="paused_orders")

    assert trigger.invoke(trigger.message("ord_1")) == []
    assert trigger.invoke(trigger.message("ord_2")) == []

    assert trigger.runs() == [["ord_1"], ["ord_2"]]
    assert {request.method for request in trigger.airflow.requests} == {"GET", "POST"}


def test_a_large_event_becomes_several_runs_even_if_they_look_alike(make_trigger):
    trigger = make_trigger(max_ids_per_run=2)

    trigger.invoke(trigger.message({"record_ids": ["a", "b", "a", "b", "c"]}))

    assert trigger.runs() == [["a", "b"], ["a", "b"], ["c"]]


def test_an_event_too_big_for_one_invocation_resumes_and_spares_its_batch(make_trigger):
    trigger = make_trigger(max_ids_per_run=1, retry_hours=0.001)
    ids = [f"ord_{n}" for n in range(100)]
    big, small = trigger.message({"record_ids": ids}), trigger.message("inv_1")

    def each_call_takes_a_second(_):
        trigger.clock.now += 1

    trigger.airflow.interfere = each_call_takes_a_second

    assert trigger.invoke(big, small) == [big]
    assert trigger.settle(big) <= 2
    assert trigger.runs() == [[each] for each in (ids[0], "inv_1", *ids[1:])]


def test_ids_refused_by_params_go_to_the_dlq_and_their_neighbours_run(make_trigger):
    trigger = make_trigger(dag_id="strict_orders")

    assert trigger.invoke(trigger.message("inv_1"), trigger.message("ord_1")) == []
    assert trigger.runs() == [["ord_1"]]
    assert reason_of(trigger.dead_letters()[0]).startswith("params_refused:")


def test_a_schema_that_is_newer_than_the_run_does_not_reject_its_repeat(trigger):
    message = trigger.message("inv_1")
    trigger.invoke(message)
    trigger.airflow.dags["process_orders"].id_pattern = "^ord_"

    assert trigger.invoke(message) == []
    assert trigger.dead_letters() == []


def run_ids(event, workflow="orders", limit=1000):
    return [
        run.id for run in runs_for(event, name="acme", workflow=workflow, max_ids_per_run=limit)
    ]


def test_one_event_in_two_workflows_is_two_runs():
    event = Event("e1", ("42",))

    assert run_ids(event, "orders") != run_ids(event, "invoices")


def test_the_longest_ids_are_cut_into_runs_that_airflow_2_accepts():
    event = Event("e1", tuple(f"{n:x<1100}" for n in range(1000)))

    runs = runs_for(event, name="acme", workflow="orders", max_ids_per_run=1000)

    assert [len(run.record_ids) for run in runs] == [362, 362, 276]
