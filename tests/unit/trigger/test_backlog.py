"""Behind a backlog, older messages go first, and waiting costs little."""

import pytest

from dagbell.sqs.backoff import delay_seconds, max_receive_count, prompt_delay_seconds
from fakes.server import Response
from simulation.bursts import simulate_burst

HOUR = 3600


def drain(trigger, seconds_a_run):
    dag, start = trigger.airflow.dags["process_orders"], trigger.clock.now

    def execute(_):
        dag.executed = min(len(dag.runs), int((trigger.clock.now - start) / seconds_a_run))

    trigger.airflow.interfere = execute


@pytest.mark.parametrize("pack", [False, True])
def test_messages_wait_in_their_queue_while_the_backlog_stands_still(make_trigger, pack):
    trigger = make_trigger(pack=pack, max_queued_runs=3, max_ids_per_run=1)
    messages = [trigger.message(f"ord_{n}") for n in range(5)]
    trigger.clock.now += HOUR

    waiting = trigger.invoke(*messages)
    assert waiting == messages[3:]
    assert trigger.reasons() == ["backlog_full"] * 2
    assert min(trigger.delays.values()) >= 270

    before = trigger.clock.now
    assert (trigger.invoke(*waiting), trigger.clock.now) == (waiting, before)

    trigger.airflow.dags["process_orders"].executed = 2
    trigger.clock.now += 5
    assert trigger.invoke(*waiting) == []
    assert len(trigger.runs()) == 5


@pytest.mark.parametrize("pack", [False, True])
def test_the_function_waits_with_its_batch_while_the_backlog_drains(make_trigger, pack):
    trigger = make_trigger(pack=pack, max_queued_runs=2, max_ids_per_run=1)
    drain(trigger, seconds_a_run=4)

    assert trigger.invoke(*(trigger.message(f"ord_{n}") for n in range(10))) == []
    assert max(max(line.get("QueuedRuns", [0])) for line in trigger.emitted()) == 2


def test_what_a_draining_backlog_had_no_room_for_comes_back_at_once(make_trigger):
    trigger = make_trigger(max_queued_runs=1)
    messages = [trigger.message(f"ord_{n}") for n in range(10)]
    trigger.clock.now += HOUR
    drain(trigger, seconds_a_run=15)
    start = trigger.clock.now

    assert trigger.invoke(*messages) == messages[4:]
    assert trigger.clock.now - start <= 52
    assert max(trigger.delays.values()) <= 5


@pytest.mark.parametrize(("executed", "gives_way"), [(1, True), (3, False)])
def test_a_new_message_leaves_scarce_room_to_an_old_one(make_trigger, executed, gives_way):
    trigger = make_trigger(max_queued_runs=4)
    messages = [trigger.message(f"ord_{n}") for n in range(5)]
    trigger.clock.now += HOUR
    (old,) = trigger.invoke(*messages)
    trigger.airflow.dags["process_orders"].executed = executed
    new = trigger.message("ord_new")

    assert trigger.invoke(new, function=trigger.another_function()) == ([new] if gives_way else [])
    assert trigger.invoke(old, function=trigger.another_function()) == []


def test_a_burst_costs_few_receives_and_log_lines():
    result = simulate_burst(2000, runs_a_second=2)

    assert result.never_ran == 0
    assert result.receives_a_message <= 3
    assert result.log_lines_a_message <= 2
    assert result.longest_wait <= 2 * result.longest_wait_oldest_first


def test_steady_traffic_does_not_starve_a_burst_behind_a_slow_dag():
    result = simulate_burst(30, runs_a_second=1 / 300, max_queued_runs=5, later=60)

    assert result.never_ran == 0
    assert result.longest_wait <= 1.5 * result.longest_wait_oldest_first


@pytest.mark.parametrize("together", [False, True])
def test_a_backlog_that_others_made_is_noticed_after_one_run(trigger, together):
    trigger.invoke(trigger.message("ord_1"))
    for number in range(500):
        trigger.airflow.dags["process_orders"].add_run(str(number), {})
    trigger.clock.now += 10
    first, second = trigger.message("ord_2"), trigger.message("ord_3")

    if not together:
        assert trigger.invoke(first) == []
    assert trigger.invoke(*[first] * together, second) == [second]
    assert trigger.emitted()[-2]["QueuedRuns"][-1] == 502


def test_after_a_quiet_spell_the_run_comes_before_the_count(trigger):
    trigger.invoke(trigger.message("ord_1"))
    for number in range(2, 4):
        trigger.clock.now += HOUR
        trigger.airflow.requests.clear()

        assert trigger.invoke(trigger.message(f"ord_{number}")) == []
        assert [each.method for each in trigger.airflow.requests] == ["POST", "GET"]


def test_a_backlog_that_was_half_full_is_counted_first(make_trigger):
    trigger = make_trigger(max_queued_runs=4)
    trigger.invoke(trigger.message("ord_1"), trigger.message("ord_2"))
    trigger.clock.now += HOUR
    trigger.airflow.requests.clear()

    trigger.invoke(trigger.message("ord_3"))
    assert [each.method for each in trigger.airflow.requests] == ["GET", "POST"]


def test_a_count_that_fails_after_the_run_harms_no_message_and_comes_first_next_time(trigger):
    trigger.invoke(trigger.message("ord_1"))
    trigger.clock.now += HOUR
    trigger.airflow.interfere = lambda request: Response(503) if request.method == "GET" else None
    later = trigger.message("ord_3")

    assert trigger.invoke(trigger.message("ord_2")) == []
    assert (trigger.invoke(later), trigger.ran()) == ([later], ["ord_1", "ord_2"])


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


@pytest.mark.parametrize("retry_hours", [0.5, 24, 96, 120])
@pytest.mark.parametrize("outage_after", [0, 600, 4 * HOUR, 50 * HOUR, 999 * HOUR])
def test_receives_last_through_prompt_retries_and_an_outage_after_them(retry_hours, outage_after):
    age, receives = 0, 1
    while age < retry_hours * HOUR:
        if age < outage_after:
            age += prompt_delay_seconds(age, 1, receive_count=receives, retry_hours=retry_hours)
        else:
            age += delay_seconds(age, 1)
        receives += 1

    assert receives + 30 < max_receive_count(retry_hours)
