"""Behind a backlog, messages wait in SQS and come back promptly."""

import pytest

from dagbell.sqs.backoff import backlog_delay_seconds, delay_seconds, max_receive_count

HOUR = 3600


@pytest.mark.parametrize("pack", [False, True])
def test_messages_wait_until_there_is_room(make_trigger, pack):
    trigger = make_trigger(pack=pack, max_queued_runs=3, max_ids_per_run=1)
    messages = [trigger.message(f"ord_{n}") for n in range(5)]
    trigger.clock.now += HOUR

    waiting = trigger.invoke(*messages)
    assert waiting == messages[3:]
    assert trigger.reasons() == ["backlog_full"] * 2
    assert max(trigger.delays.values()) <= 30

    trigger.airflow.dags["process_orders"].executed = 2
    trigger.clock.now += 5
    assert trigger.invoke(*waiting) == []
    assert len(trigger.runs()) == 5


def test_a_backlog_that_others_made_is_noticed(trigger):
    trigger.invoke(trigger.message("ord_1"))
    trigger.airflow.dags["process_orders"].runs |= {str(n): {} for n in range(500)}
    trigger.clock.now += 10
    message = trigger.message("ord_2")

    assert trigger.invoke(message) == [message]
    assert trigger.emitted()[-2]["QueuedRuns"] == [501]


def test_with_room_to_spare_airflow_is_asked_once(trigger):
    for n in range(3):
        trigger.invoke(*(trigger.message(f"ord_{n}{m}") for m in range(5)))

    assert len(trigger.calls("GET", "/dagRuns")) == 1


def test_without_the_permission_it_still_triggers_and_says_so(make_trigger):
    trigger = make_trigger(max_queued_runs=1)
    least = [("can_edit", "DAG:process_orders"), ("can_create", "DAG Run:process_orders")]
    trigger.airflow.create_user("admin", "admin", least)

    assert trigger.invoke(*map(trigger.message, "abc")) == []
    (warning,) = trigger.logs("backlog_unknown")
    assert "can_read" in warning["advice"]


def test_a_paused_dag_keeps_its_alarm_while_its_backlog_is_full(make_trigger):
    trigger = make_trigger(dag_id="paused_orders", max_queued_runs=1)
    waiting = trigger.invoke(*map(trigger.message, "ab"))
    trigger.clock.now += 60

    assert trigger.invoke(*waiting) == waiting
    assert trigger.total("DagPaused") == 2


@pytest.mark.parametrize("retry_hours", [0.5, 24, 96, 120])
@pytest.mark.parametrize("outage_after", [0, 600, 4 * HOUR, 50 * HOUR, 999 * HOUR])
def test_receives_last_through_a_backlog_and_an_outage_after_it(retry_hours, outage_after):
    age, receives = 0, 1
    while age < retry_hours * HOUR:
        if age < outage_after:
            age += backlog_delay_seconds(age, 1, receive_count=receives, retry_hours=retry_hours)
        else:
            age += delay_seconds(age, 1)
        receives += 1

    assert receives + 30 < max_receive_count(retry_hours)
