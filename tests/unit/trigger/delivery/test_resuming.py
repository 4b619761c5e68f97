"""Every delivery of a large message gets further, however slow or selective Airflow is."""

import pytest
from botocore.exceptions import EndpointConnectionError

from fakes.server import Response
from tests.support.harness import reason_of


def listing(record_ids):
    return [{"record_id": each} for each in record_ids]


def numbered(start, count):
    return [f"{start}_{n}" for n in range(count)]


@pytest.mark.parametrize("fifo", [False, True], ids=["standard", "fifo"])
@pytest.mark.parametrize(("events", "seconds"), [(600, 0.1), (25, 2), (9, 5), (4, 11)])
def test_a_list_of_events_finishes_and_no_finished_run_is_asked_for_again(
    make_trigger, fifo, events, seconds
):
    trigger, record_ids = make_trigger(fifo=fifo, max_queued_runs=9999), numbered("ord", events)
    trigger.slow_down(seconds)

    deliveries = trigger.settle(trigger.message(listing(record_ids), group="g"), at_most=4)

    assert deliveries > 1
    assert trigger.ran() == record_ids
    assert (
        len(trigger.calls("POST", "/dagRuns")) < events + deliveries
    )  # The last can be cut short.


@pytest.mark.parametrize("pack", [False, True])
def test_one_event_of_many_runs_finishes(make_trigger, pack):
    trigger = make_trigger(pack=pack, max_ids_per_run=1)
    trigger.slow_down(7)

    assert trigger.settle(trigger.message({"record_ids": numbered("ord", 7)}), at_most=3) > 1
    assert sorted(trigger.ran()) == numbered("ord", 7)


def test_resuming_needs_no_right_to_read_runs(trigger):
    least = [("can_edit", "DAG:process_orders"), ("can_create", "DAG Run:process_orders")]
    trigger.airflow.create_user("admin", "admin", least)
    trigger.slow_down(5)

    trigger.settle(trigger.message(listing(numbered("ord", 20))), at_most=3)

    assert trigger.ran() == numbered("ord", 20)


@pytest.mark.parametrize("fifo", [False, True], ids=["standard", "fifo"])
@pytest.mark.parametrize("pack", [False, True], ids=["unpacked", "packed"])
def test_refused_events_do_not_use_up_the_time_of_the_good_ones(make_trigger, pack, fifo):
    trigger = make_trigger(pack=pack, fifo=fifo, dag_id="strict_orders")
    trigger.slow_down(1)
    message = trigger.message(listing(numbered("inv", 60) + numbered("ord", 10)), group="g")

    trigger.settle(message, at_most=7)

    assert sorted(trigger.ran()) == numbered("ord", 10)
    (letter,) = trigger.dead_letters()
    assert reason_of(letter).startswith("params_refused")


def test_packed_most_good_events_behind_300_refused_ones_run_in_the_first_delivery(make_trigger):
    trigger = make_trigger(pack=True, dag_id="strict_orders")
    trigger.slow_down(0.5)

    trigger.invoke(trigger.message(listing(numbered("inv", 300) + numbered("ord", 50))))

    assert len(trigger.ran()) >= 44


def test_a_redrive_tries_the_refused_events_again(make_trigger):
    trigger, record_ids = make_trigger(dag_id="strict_orders"), ["inv_1", *numbered("ord", 20)]
    trigger.slow_down(5)
    message = trigger.message(listing(record_ids))
    trigger.settle(message)

    trigger.airflow.dags["strict_orders"].id_pattern = ".*"
    trigger.settle(trigger.redriven(message))

    assert sorted(trigger.ran()) == sorted(record_ids)


@pytest.mark.parametrize("pack", [False, True], ids=["unpacked", "packed"])
def test_events_that_airflow_keeps_failing_do_not_hold_those_behind_them(make_trigger, pack):
    trigger = make_trigger(pack=pack)
    trigger.airflow.interfere = lambda request: Response(500) if b"faulty" in request.body else None
    message = trigger.message(listing(numbered("faulty", 30) + numbered("ord", 5)))

    for _ in range(8):
        assert trigger.invoke(message) == [message]

    assert sorted(trigger.ran()) == numbered("ord", 5)


def test_a_message_that_got_further_comes_back_at_once_and_does_not_expire(trigger):
    message = trigger.message(listing(numbered("ord", 30)))
    trigger.clock.now += 97 * 3600
    trigger.slow_down(5)

    assert trigger.invoke(message) == [message]
    assert trigger.delays[message["messageId"]] <= 5


def test_without_its_table_a_function_resumes_from_memory_and_says_so(trigger):
    def fail(**_):
        raise EndpointConnectionError(endpoint_url="")

    trigger.on_aws("before-call.dynamodb", fail)
    trigger.slow_down(5)
    message = trigger.message(listing(numbered("ord", 15)))

    assert [trigger.invoke(message), trigger.invoke(message)] == [[message], []]
    assert trigger.ran() == numbered("ord", 15)
    assert "DynamoDB" in trigger.logs("notes_unavailable")[0]["advice"]


def test_ordinary_traffic_never_touches_the_table(trigger):
    calls = []
    trigger.on_aws("before-call.dynamodb", lambda **_: calls.append(1))
    small, listed = trigger.message("ord_1"), trigger.message(listing(["ord_2", "ord_3"]))

    assert (trigger.invoke(small, listed), trigger.invoke(small), calls) == ([], [], [])


def test_packed_a_slow_airflow_gets_through_refused_and_good_events_in_turn(make_trigger):
    trigger = make_trigger(pack=True, dag_id="strict_orders")
    trigger.slow_down(1)
    mixed = [f"{start}_{n}" for n in range(20) for start in ("inv", "ord")]

    trigger.settle(trigger.message(listing(mixed)), at_most=8)

    assert sorted(trigger.ran()) == sorted(numbered("ord", 20))


def test_two_copies_of_a_message_do_not_undo_each_others_progress(make_trigger):
    trigger = make_trigger(dag_id="strict_orders")
    trigger.slow_down(5)
    body = [{"record_id": each, "event_id": each} for each in numbered("inv", 25)]
    copies = [trigger.message(body), trigger.message(body)]

    for _ in range(8):
        copies = [each for copy in copies for each in trigger.invoke(copy)]

    assert copies == []
    assert len(trigger.dead_letters()) == 2


def test_events_that_are_sent_again_to_a_new_airflow_are_not_taken_for_done(trigger):
    record_ids = numbered("ord", 15)
    body = [{"record_id": each, "event_id": each} for each in record_ids]
    trigger.slow_down(5)
    trigger.settle(trigger.message(body))
    trigger.airflow.dags["process_orders"].runs.clear()
    again = trigger.message(body)
    trigger.airflow.interfere = lambda _: Response(503)
    trigger.invoke(again)

    trigger.airflow.interfere = lambda _: None
    trigger.settle(again)

    assert sorted(trigger.ran()) == sorted(record_ids)
