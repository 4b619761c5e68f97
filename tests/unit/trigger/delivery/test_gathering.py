"""Gathering through the real handler, with the queues, the table and the clock simulated."""

import json
from itertools import pairwise

import pytest

from fakes.server import Response
from simulation.world import DAG_ID

HOUR = 3600
BOTH = ["ord_{key}_left", "ord_{key}_right"]


def test_forty_changes_to_a_record_are_one_run_soon_after_they_stop(scene):
    world = scene(key="{id}", quiet_seconds=30, max_wait_seconds=600)
    for _ in range(40):
        world.deliver("ord_1_a")
    last = world.scheduler.now

    world.work_off(HOUR)

    ((at, record_ids),) = world.runs
    assert record_ids == ["ord_1_a"]
    assert 29 <= at - last <= 35
    assert world.wake_ups.sent == 1


def test_events_that_never_stop_are_run_at_the_longest_wait(scene):
    world = scene(key="{key}", quiet_seconds=30, max_wait_seconds=100)
    world.deliver("ord_1_0")
    first = world.scheduler.now
    sent = ["ord_1_0"]
    while not world.runs:
        sent.append(f"ord_1_{len(sent)}")
        world.deliver(sent[-1])

    world.work_off(HOUR)

    assert 99 <= world.runs[0][0] - first <= 105
    assert [each for run in world.ran() for each in run] == sent


def test_a_wait_of_a_week_is_kept_to_the_second_and_costs_few_receives(scene):
    world = scene(max_wait_seconds=7 * 24 * HOUR, settings={"watch_minutes": 0})
    world.deliver("ord_1_a")
    opened = world.scheduler.now

    while not world.runs:
        (wake_up,) = world.wake_ups.messages.values()
        assert wake_up.visible_at - world.scheduler.now < 12 * HOUR
        world.scheduler.sleep(wake_up.visible_at - world.scheduler.now + 2)

    assert -1 <= world.runs[0][0] - opened - 7 * 24 * HOUR <= 5
    assert world.wake_ups.receives < 25


def test_each_key_has_its_own_window_with_each_id_once_in_order_of_arrival(scene):
    world = scene(key="{key}", max_wait_seconds=120)
    for each in ["ord_1_b", "ord_2_a", "ord_1_a", "ord_1_b"]:
        world.deliver(each)
    world.queue.send(json.dumps({"record_ids": ["ord_2_z", "ord_1_c"]}))

    world.work_off(HOUR)

    assert world.ran() == [["ord_1_b", "ord_1_a", "ord_1_c"], ["ord_2_a", "ord_2_z"]]


def test_keys_that_only_read_alike_do_not_share_a_window(scene):
    world = scene(key="{key}{part}", max_wait_seconds=60)
    world.send("ord_1_23", "ord_12_3")

    world.work_off(HOUR)

    assert sorted(world.ran()) == [["ord_12_3"], ["ord_1_23"]]


def test_a_repeat_neither_extends_the_quiet_nor_joins_a_later_window(scene):
    world = scene(key="{key}", quiet_seconds=60, max_wait_seconds=600)
    world.deliver("ord_1_a", event_id="e1")
    first = world.scheduler.now
    for _ in range(12):
        world.deliver("ord_1_a", event_id="e1")
        world.scheduler.sleep(10)

    world.work_off(HOUR)

    assert [round(at - first, -1) for at, _ in world.runs] == [60]


def test_a_join_runs_once_both_have_come_and_for_their_date(scene):
    shaping = {"logical_date": "{key}", "conf": {"day": "{key}"}}
    world = scene(key="{key}", until=BOTH, max_wait_seconds=6 * HOUR, shaping=shaping)
    world.deliver("ord_2026-12-24_left", "ord_2026-12-25_right")
    world.scheduler.sleep(HOUR)
    assert not world.runs

    world.deliver("ord_2026-12-24_right")
    world.scheduler.sleep(5)

    (run,) = world.airflow.runs(DAG_ID)
    assert run["logical_date"] == "2026-12-24T00:00:00+00:00"
    assert run["conf"] == {
        "record_ids": ["ord_2026-12-24_left", "ord_2026-12-24_right"],
        "day": "2026-12-24",
    }


def test_a_marker_with_a_quiet_time_waits_for_files_that_come_behind_it(scene):
    world = scene(key="{key}", until=["ord_{key}_done"], quiet_seconds=30, max_wait_seconds=HOUR)
    world.deliver("ord_1_a")
    world.scheduler.sleep(600)
    world.deliver("ord_1_done")
    world.deliver("ord_1_b")

    world.scheduler.sleep(35)

    assert world.ran() == [["ord_1_a", "ord_1_done", "ord_1_b"]]


def test_an_incomplete_window_is_a_dead_letter_that_a_late_file_can_complete(scene):
    rules = {"id_path": "order.id", "match": "kind == 'order'"}
    world = scene(key="{key}", until=BOTH, max_wait_seconds=300, settings=rules)
    world.deliver("ord_1_left")
    world.work_off(HOUR)
    assert [each["record_ids"] for each in world.letters()] == [["ord_1_left"]]
    assert not world.runs

    world.deliver("ord_1_right")
    world.redrive_all()
    world.work_off(HOUR)

    assert world.ran() == [["ord_1_right", "ord_1_left"]]
    assert not world.letters()


def test_an_incomplete_window_can_be_told_to_run(scene):
    world = scene(key="{key}", until=BOTH, max_wait_seconds=300, if_incomplete="run")
    world.deliver("ord_1_left")

    world.work_off(HOUR)

    assert (world.ran(), world.letters()) == ([["ord_1_left"]], [])


def test_a_window_after_a_join_needs_all_of_until_afresh(scene):
    world = scene(key="{key}", until=BOTH, max_wait_seconds=300)
    world.deliver("ord_1_left", "ord_1_right")
    world.work_off(HOUR)

    world.deliver("ord_1_left")

    (window,) = world.listed()["windows"]
    assert (window["key"], window["missing"]) == ("1", ["ord_1_right"])
    assert len(world.runs) == 1


def test_a_full_window_closes_early(scene):
    world = scene(max_wait_seconds=HOUR, settings={"max_ids_per_run": 4})
    sent = [f"ord_1_{n}" for n in range(10)]
    world.queue.send(json.dumps([{"record_id": each} for each in sent]))

    world.scheduler.sleep(15)

    assert sorted(world.ran()) == [sent[:4], sent[4:8]]
    assert world.listed()["windows"][0]["record_ids"] == sent[8:]


def test_a_window_of_long_ids_closes_before_its_item_is_too_large(scene):
    world = scene(max_wait_seconds=60, settings={"id_pattern": ".+"})
    sent = [f"ord_1_{n}-{'x-' * 480}" for n in range(900)]
    world.send(*sent)

    world.work_off(HOUR)

    assert sorted(each for run in world.ran() for each in run) == sorted(sent)
    assert max(len(json.dumps(run)) for run in world.ran()) <= 300_000


def test_a_full_join_keeps_room_for_its_marker_and_refuses_the_surplus(scene):
    settings = {"max_ids_per_run": 3}
    world = scene(key="{key}", until=["ord_{key}_done"], max_wait_seconds=HOUR, settings=settings)
    for each in ["ord_1_a", "ord_1_b", "ord_1_c", "ord_1_a", "ord_1_done"]:
        world.deliver(each)

    world.work_off(HOUR)

    assert world.ran() == [["ord_1_a", "ord_1_b", "ord_1_done"]]
    assert [each["record_id"] for each in world.letters()] == ["ord_1_c"]


def test_a_join_takes_or_refuses_an_event_whole_so_that_its_redrive_doubles_nothing(scene):
    settings = {"max_ids_per_run": 5}
    world = scene(until=["ord_1_done"], max_wait_seconds=60, if_incomplete="run", settings=settings)
    sent = [f"ord_1_{n}" for n in range(8)]
    world.queue.send(json.dumps({"record_ids": sent}))

    world.work_off(HOUR)

    assert (world.ran(), world.letters()) == ([], [{"record_ids": sent}])


def test_a_pause_does_not_split_a_join_whose_files_came_in_time(scene):
    world = scene(key="{key}", until=BOTH, max_wait_seconds=600)
    world.deliver("ord_1_left", "ord_2_left")
    world.dead_letters.tags["dagbell:paused"] = "yes"
    world.scheduler.sleep(100)
    world.send("ord_1_right")
    world.scheduler.sleep(3 * HOUR)

    world.dead_letters.tags.clear()
    world.work_off(HOUR)

    assert world.ran() == [["ord_1_left", "ord_1_right"]]
    assert [each["record_ids"] for each in world.letters()] == [["ord_2_left"]]


def test_a_join_that_ends_early_does_not_keep_a_wake_up_in_flight_for_hours(scene):
    world = scene(key="{key}", until=BOTH, max_wait_seconds=6 * HOUR)
    world.deliver("ord_1_left")
    world.scheduler.sleep(1000)
    world.deliver("ord_1_right")

    world.until(lambda: not world.wake_ups.messages, within=1000)

    assert len(world.runs) == 1


def test_windows_that_dynamodb_gives_one_at_a_time_are_all_read(scene):
    world = scene(key="{key}", max_wait_seconds=HOUR)
    world.deliver(*(f"ord_{n}_a" for n in range(8)))
    get = world.dynamodb.batch_get_item

    def one_at_a_time(**request):
        first = request["RequestItems"]["windows"]["Keys"][0]["key"]["S"]
        world.dynamodb.throttles_read = lambda key: key != first
        return get(**request)

    world.dynamodb.batch_get_item = one_at_a_time

    assert len(world.listed()["windows"]) == 8


def test_a_window_keeps_collecting_while_its_keys_last_run_goes_on(scene):
    world = scene(key="{key}", max_wait_seconds=0, one_at_a_time=True)
    world.executor.seconds_to_run = lambda _: 600
    world.deliver("ord_1_a")
    world.until(lambda: world.runs)
    for each in ["ord_1_b", "ord_2_a", "ord_1_c"]:
        world.deliver(each)
        world.scheduler.sleep(60)

    world.work_off(HOUR)

    assert world.ran() == [["ord_1_a"], ["ord_2_a"], ["ord_1_b", "ord_1_c"]]
    assert 0 <= world.runs[2][0] - world.executor.executions[0].ended <= 65


def test_full_windows_take_their_turns_in_order(scene):
    world = scene(max_wait_seconds=0, one_at_a_time=True, settings={"max_ids_per_run": 2})
    world.executor.seconds_to_run = lambda _: 100
    sent = [f"ord_1_{n}" for n in range(20)]
    world.queue.send(json.dumps({"record_ids": sent}))

    world.work_off(HOUR)

    assert [each for run in world.ran() for each in run] == sent
    assert all(b.queued_at >= a.ended for a, b in pairwise(world.executor.executions))


def test_windows_behind_a_run_that_never_ends_expire_and_none_overtakes_it(scene):
    world = scene(max_wait_seconds=0, one_at_a_time=True, settings={"retry_hours": 0.1})
    world.executor.seconds_to_run = lambda _: 10**9
    for each in ["ord_1_a", "ord_1_b", "ord_1_c"]:
        world.deliver(each)
        world.work_off(HOUR)

    assert world.ran() == [["ord_1_a"]]
    assert [each["record_ids"] for each in world.letters()] == [["ord_1_b"], ["ord_1_c"]]


def test_a_closed_window_waits_out_an_outage_while_the_next_one_opens(scene):
    world = scene(max_wait_seconds=10)
    world.airflow.interfere = lambda _: Response(503)
    for each in ["ord_1_a", "ord_1_b"]:
        world.deliver(each)
        world.scheduler.sleep(600)
    assert [each["state"] for each in world.listed()["windows"]] == ["closed", "closed"]

    world.airflow.interfere = lambda _: None
    world.work_off(HOUR)

    assert sorted(world.ran()) == [["ord_1_a"], ["ord_1_b"]]


@pytest.mark.parametrize("was_created", [False, True])
def test_an_expired_window_runs_once_after_its_redrive(scene, was_created):
    world = scene(max_wait_seconds=10, settings={"retry_hours": 0.1})

    def fail(request):
        if request.method == "POST" and request.path.endswith("/dagRuns"):
            body = request.json()
            if was_created and not world.airflow.runs(DAG_ID):
                world.airflow.dags[DAG_ID].add_run(body["dag_run_id"], body["conf"])
            return Response(504)
        return None

    world.airflow.interfere = fail
    world.deliver("ord_1_a")
    world.work_off(HOUR)
    assert [each["record_ids"] for each in world.letters()] == [["ord_1_a"]]

    world.airflow.interfere = lambda _: None
    world.redrive_all()
    world.work_off(HOUR)

    assert len(world.airflow.runs(DAG_ID)) == 1


def test_a_window_that_the_dag_refuses_is_a_dead_letter_and_holds_up_no_other(scene):
    world = scene(key="{key}", max_wait_seconds=30, shaping={"id_format": "{kind}_{key}_{part}"})
    world.send("bad_1_a", "ord_2_a")

    world.work_off(HOUR)

    assert world.ran() == [["ord_2_a"]]
    assert [each["record_ids"] for each in world.letters()] == [["bad_1_a"]]


def test_windows_obey_back_pressure(scene):
    world = scene(key="{key}", max_wait_seconds=0, settings={"max_queued_runs": 1})
    full = Response(200, {"total_entries": 1, "dag_runs": []})
    world.airflow.interfere = lambda request: full if "state=queued" in request.target else None
    world.deliver("ord_1_a")
    world.scheduler.sleep(600)
    assert not world.runs

    world.airflow.interfere = lambda _: None
    world.work_off(HOUR)

    assert world.ran() == [["ord_1_a"]]


def test_nothing_closes_while_the_workflow_is_paused(scene):
    world = scene(max_wait_seconds=60)
    world.deliver("ord_1_a")
    world.dead_letters.tags["dagbell:paused"] = "yes"
    world.scheduler.sleep(HOUR)
    assert not world.runs

    world.dead_letters.tags.clear()
    world.work_off(HOUR)

    assert world.ran() == [["ord_1_a"]]


def test_the_watch_wakes_a_window_whose_wake_up_was_purged(scene):
    world = scene(max_wait_seconds=60)
    world.deliver("ord_1_a")
    world.wake_ups.purge()

    world.work_off(HOUR)

    assert world.ran() == [["ord_1_a"]]
    assert world.runs[0][0] < 60 + 2 * 300


def test_sweeps_of_a_long_outage_leave_no_wake_ups_behind(scene):
    world = scene(max_wait_seconds=0)
    world.airflow.interfere = lambda _: Response(503)
    world.deliver("ord_1_a")

    world.scheduler.sleep(2 * HOUR + 100)

    assert len(world.wake_ups.messages) == 1


@pytest.mark.parametrize(
    "body",
    ["", "[]", "null", '{"window": 1}', '{"window": "x", "version": "1"}', '{"window": "x"}'],
)
def test_a_stray_message_among_the_wake_ups_is_deleted(scene, body):
    world = scene(max_wait_seconds=60)
    world.wake_ups.send(body)

    world.scheduler.sleep(5)

    assert not world.wake_ups.messages
    assert not world.letters()


def test_a_wake_up_whose_write_never_came_is_deleted_in_the_end(scene):
    world = scene(max_wait_seconds=60)
    world.wake_ups.send(json.dumps({"window": "dagbell__0", "version": 1}))

    world.until(lambda: not world.wake_ups.messages)

    assert world.scheduler.now > 900
    assert world.wake_ups.receives < 15


def test_a_producer_cannot_pass_a_message_off_as_a_wake_up(scene):
    world = scene(max_wait_seconds=HOUR)
    world.deliver("ord_1_a")
    (wake_up,) = world.wake_ups.messages.values()

    world.queue.send(wake_up.body)
    world.scheduler.sleep(60)

    assert world.letters() == [json.loads(wake_up.body)]


def test_four_functions_on_one_key_finish(scene):
    world = scene(max_wait_seconds=120)
    sent = [f"ord_1_{n}" for n in range(4000)]
    for each in sent:
        world.queue.send(each)

    world.work_off(HOUR)

    assert sorted(each for run in world.ran() for each in run) == sorted(sent)
    assert world.queue.receives == 4000


def test_the_listing_pages_through_every_window_once(scene):
    world = scene(key="{key}", max_wait_seconds=HOUR)
    world.queue.send(json.dumps({"record_ids": [f"ord_{n}_a" for n in range(1100)]}))
    world.until(lambda: not world.queue.messages)

    first = world.listed()
    second = world.listed(start=first["start"])

    keys = [each["key"] for each in first["windows"] + second["windows"]]
    assert sorted(keys) == sorted(map(str, range(1100)))
    assert second["start"] is None


def test_the_table_and_the_wake_ups_hold_nothing_of_a_body_but_ids(scene):
    world = scene(key="{key}", max_wait_seconds=HOUR)
    body = {"record_id": "ord_1_a", "event_id": "ann@example.com", "note": "ann@example.com"}
    world.queue.send(json.dumps(body))
    world.until(lambda: not world.queue.messages)

    stored = str(world.windows.items) + str(world.wake_ups.messages)

    assert "ord_1_a" in stored
    assert "example.com" not in stored
