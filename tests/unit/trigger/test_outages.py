"""Good messages wait for Airflow, and only Airflow's own word counts as success."""

import threading

import pytest
from urllib3.exceptions import ReadTimeoutError

from dagbell.sqs.backoff import MAX_RECEIVE_COUNT, delay_seconds, max_receive_count
from fakes.server import HANG_UP, Response
from tests.support.harness import creating_runs, larger_than, reason_of

HOUR = 3600
DOWN = Response(503, "<h1>Service Unavailable</h1>")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (HANG_UP, "airflow_unreachable"),
        (DOWN, "airflow_unavailable"),
        (Response(429), "airflow_unavailable"),
        (Response(500, "<h1>Oops</h1>"), "airflow_error"),
        (Response(301, "", {"Location": "/elsewhere"}), "not_airflow"),
        (Response(307, "", {"Location": "/elsewhere"}), "not_airflow"),
        (Response(200, "<form>Sign in</form>"), "not_airflow"),
        (Response(200, []), "not_airflow"),
        (Response(200, {"dag_run_id": "someone_elses"}), "not_airflow"),
        (Response(200, b"[" * 100_000), "not_airflow"),
        (Response(404, "<h1>No such page</h1>"), "not_airflow"),
        (Response(404, {"detail": "DAG not found"}), "dag_not_found"),
        (Response(409, "<h1>Conflict</h1>"), "conflict"),
        (Response(400, {"detail": "DAG has import errors"}), "request_refused"),
        (Response(400, {"detail": "Invalid input for param region: none"}), "params_unmet"),
        (Response(422, {"detail": []}), "request_refused"),
        (Response(401, {"detail": "Token Expired"}), "own_token_refused"),
    ],
)
def test_any_other_answer_defers_and_the_message_runs_later(trigger, answer, reason):
    message = trigger.message("ord_1")
    trigger.airflow.interfere = creating_runs(answer)

    assert trigger.invoke(message) == [message]
    assert trigger.reasons() == [reason]
    assert trigger.dead_letters() == []
    assert trigger.calls("GET", "/elsewhere") == trigger.calls("POST", "/elsewhere") == []

    trigger.airflow.interfere = lambda _: None
    trigger.clock.now += 60
    assert trigger.invoke(message) == []
    assert trigger.runs() == [["ord_1"]]


def test_once_airflow_is_down_the_rest_of_the_batch_makes_no_calls(trigger):
    messages = [trigger.message(f"ord_{n}") for n in range(10)]
    trigger.airflow.interfere = creating_runs(DOWN)

    assert trigger.invoke(*messages) == messages
    assert len(trigger.calls("POST", "/dagRuns")) == 1
    assert (trigger.total("Deferred"), trigger.total("AirflowFailures")) == (10, 1)


def test_server_errors_for_some_ids_do_not_hold_their_batch(trigger):
    messages = [trigger.message(each) for each in ["bad"] * 9 + ["good"]]
    trigger.airflow.interfere = creating_runs(Response(500), of="bad")

    assert trigger.invoke(*messages) == messages[:9]


def test_ten_server_errors_in_a_row_count_as_an_outage(trigger):
    trigger.airflow.interfere = creating_runs(Response(500))

    trigger.invoke(trigger.message([{"record_id": n} for n in range(50)]))

    assert len(trigger.calls("POST", "/dagRuns")) == 10


@pytest.mark.parametrize("version", [2, 3])
def test_a_firewall_that_blocks_large_requests_holds_up_no_small_one(make_trigger, version):
    trigger = make_trigger(version)
    trigger.airflow.interfere = larger_than(8000, Response(403, "<h1>Forbidden</h1>"))
    large = [trigger.message({"record_ids": [f"{n:x<99}"] * 99}) for n in range(3)]

    assert trigger.invoke(*large, trigger.message("ord_1")) == large
    assert trigger.invoke(trigger.message("ord_2")) == []
    assert set(trigger.reasons()) == {"request_blocked"}
    assert trigger.total("CredentialsRefused") == 0
    assert len(trigger.calls("POST", "/auth/token")) <= 2


def test_bad_messages_are_dead_lettered_even_during_an_outage(trigger):
    good, bad = trigger.message("ord_1"), trigger.message("{")
    trigger.airflow.interfere = lambda _: DOWN

    assert trigger.invoke(good, bad) == [good]
    assert [letter["Body"] for letter in trigger.dead_letters()] == ["{"]


def outlast(trigger, message, seconds):
    """Redeliver as SQS would, after each delay that the function asks for."""
    end = trigger.clock.now + seconds
    for _ in range(MAX_RECEIVE_COUNT):
        if trigger.clock.now >= end or not trigger.invoke(message):
            return
        trigger.clock.now += trigger.delays.pop(message["messageId"])
    pytest.fail("The message ran out of receives.")


def test_a_message_outlasts_a_three_day_outage(trigger):
    message = trigger.message("ord_1")
    trigger.airflow.interfere = lambda _: DOWN
    outlast(trigger, message, 72 * HOUR)

    trigger.airflow.interfere = lambda _: None
    assert trigger.invoke(message) == []
    assert trigger.runs() == [["ord_1"]]
    assert trigger.dead_letters() == []
    assert int(message["attributes"]["ApproximateReceiveCount"]) < max_receive_count(96)
    assert trigger.emitted()[-1]["MessageAge"][0] >= 72 * HOUR


def test_a_dag_that_fails_to_import_for_ten_minutes_then_runs_once(trigger):
    message = trigger.message("ord_1")
    dag = trigger.airflow.dags.pop("process_orders")
    outlast(trigger, message, 600)

    trigger.airflow.dags["process_orders"] = dag
    assert trigger.invoke(message) == []
    assert trigger.runs() == [["ord_1"]]


def test_failing_again_after_retry_hours_is_a_dead_letter_that_names_the_failure(trigger):
    message = trigger.message("ord_1")
    trigger.airflow.interfere = lambda _: DOWN
    trigger.clock.now += 96 * HOUR + 1

    assert trigger.invoke(message) == []
    reason = reason_of(trigger.dead_letters()[0])
    assert reason.startswith("expired:")
    assert reason.endswith("(last failure: airflow_unavailable)")


def test_a_message_that_was_skipped_after_others_errors_does_not_expire(trigger):
    messages = [trigger.message(each) for each in ["bad"] * 10 + ["good"]]
    trigger.airflow.interfere = creating_runs(Response(500), of="bad")
    trigger.clock.now += 97 * HOUR

    assert trigger.invoke(*messages) == messages[10:]


def test_a_reply_that_stalls_half_way_is_given_up(trigger):
    message = trigger.message("ord_1")
    trigger.airflow.interfere = creating_runs(Response(200, {}, {"Content-Length": "99"}))

    assert trigger.invoke(message, seconds=9.1) == [message]
    assert trigger.logs("deferred")[0]["detail"] == "ReadTimeoutError"


def test_an_old_message_still_gets_its_try(trigger):
    message = trigger.message("ord_1")
    trigger.clock.now += 200 * HOUR

    assert trigger.invoke(message, seconds=8) == [message]
    assert trigger.invoke(message) == []
    assert trigger.runs() == [["ord_1"]]


def test_it_stops_in_time_to_report_a_partial_batch(trigger):
    messages = [trigger.message(f"ord_{n}") for n in range(10)]
    start = trigger.clock.now

    def slow(request):
        trigger.clock.now += 14 if request.target.endswith("/dagRuns") else 0

    trigger.airflow.interfere = slow
    waiting = trigger.invoke(*messages, seconds=50.5)

    assert waiting == messages[3:]
    assert set(trigger.reasons()) == {"out_of_time"}
    assert trigger.clock.now - start < 50.5
    assert trigger.delays.keys() == {message["messageId"] for message in waiting}


def test_an_airflow_that_never_answers_is_given_only_the_time_that_is_left(trigger):
    message, released = trigger.message("ord_1"), threading.Event()
    trigger.airflow.interfere = lambda _: HANG_UP if released.wait(30) else None

    waiting = trigger.invoke(message, seconds=9.1)
    released.set()

    assert waiting == [message]
    assert trigger.logs("deferred")[0]["detail"] == "ReadTimeoutError"
    assert trigger.reasons() == ["out_of_time"]


def test_an_airflow_that_had_time_to_answer_and_did_not_is_unreachable(trigger, monkeypatch):
    def time_out(*_, **__):
        raise ReadTimeoutError(None, "", "")

    monkeypatch.setattr("urllib3.PoolManager.urlopen", time_out)

    trigger.invoke(trigger.message("ord_1"), seconds=20)

    assert trigger.reasons() == ["airflow_unreachable"]


@pytest.mark.parametrize(
    ("age", "longest", "shortest"), [(-3, 5, 4), (0, 5, 4), (600, 60, 45), (100 * HOUR, 900, 675)]
)
def test_the_wait_is_about_a_tenth_of_the_age(age, longest, shortest):
    assert (delay_seconds(age, 0), delay_seconds(age, 1)) == (longest, shortest)


@pytest.mark.parametrize("retry_hours", [0.1, 1, 96, 120])
def test_the_unluckiest_message_has_receives_to_spare_after_retry_hours(retry_hours):
    age = 0
    for _ in range(max_receive_count(retry_hours) - 200):
        age += delay_seconds(age, jitter=1)

    assert age > retry_hours * HOUR
    assert max_receive_count(retry_hours) <= 1000
