"""Windows that are large, many or in a long line, and faults that last or strike only some."""

import json
import math
import uuid
from dataclasses import replace
from itertools import pairwise

import pytest
from botocore.exceptions import ReadTimeoutError

from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.timing import Deadline
from dagbell.trigger.common.dynamodb import Table
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.window import State, Window
from fakes.dynamodb_table import size_of
from fakes.server import HANG_UP, Response
from soak.people import Action, act
from tests.support.gathering import finish, send_list

HOUR = 3600
IN_TURN = {"key": "{key}", "max_wait_seconds": 5, "one_at_a_time": True}


def ledger_of(world):
    deadline = Deadline(world.scheduler.clock)
    deadline.set(math.inf)
    return WindowLedger(Table(lambda: world.dynamodb, "windows", deadline, world.scheduler.clock))


def overlaps(world):
    return [b.run_id for a, b in pairwise(world.executor.executions) if b.queued_at < a.ended]


@pytest.mark.parametrize("answer", [Response(500, {"detail": ""}), HANG_UP, Response(504)])
def test_a_window_that_airflow_keeps_failing_steps_aside_and_runs_later(scene, answer):
    world = scene(**IN_TURN)
    world.executor.seconds_to_run = lambda _: 50
    world.airflow.interfere = lambda request: answer if b"poison" in request.body else None
    world.send("ord_a_poison")
    good = [f"ord_a_{minute}" for minute in range(40)]
    for each in good:
        world.scheduler.sleep(60)
        world.send(each)
    world.scheduler.sleep(20 * 60)
    assert [each for run in world.ran() for each in run] == good

    world.airflow.interfere = lambda _: None
    finish(world)

    assert (world.ran()[-1], overlaps(world), world.letters()) == (["ord_a_poison"], [], [])


def test_an_outage_does_not_change_the_order_of_a_line(scene):
    world = scene(settings={"max_ids_per_run": 1}, **IN_TURN)
    world.deliver("ord_b_1")  # So that a function has signed in, and asks for the first run.
    finish(world)
    world.airflow.interfere = lambda r: Response(503) if r.method == "POST" else None
    record_ids = [f"ord_a_{number}" for number in range(5)]
    send_list(world, record_ids)
    world.scheduler.sleep(HOUR)

    world.airflow.interfere = lambda _: None
    finish(world)

    assert world.ran()[1:] == [[each] for each in record_ids]


def test_a_long_line_takes_time_and_receives_in_proportion(scene):
    def line_of(count):
        world = scene(settings={"max_ids_per_run": 1}, **IN_TURN)
        world.executor.seconds_to_run = lambda _: 5
        send_list(world, [f"ord_a_{number}" for number in range(count)])
        finish(world)
        assert (len(world.ran()), overlaps(world)) == (count, [])
        return world.scheduler.now / count, world.wake_ups.receives / count

    (seconds, receives), (seconds_in_long, receives_in_long) = line_of(20), line_of(200)

    assert seconds_in_long < 1.3 * seconds
    assert receives_in_long < 3 * receives  # Each halves its distance from the front with a look.


def test_a_window_gets_past_any_number_of_expired_ones_that_an_earlier_release_left(scene):
    world = scene(settings={"timeout_seconds": 20}, **IN_TURN)
    world.dynamodb.seconds_a_call = 0.04
    world.dag.add_run("last", {})
    world.executor.seconds_to_run = lambda _: 1000
    world.deliver("ord_a_1")
    ledger = ledger_of(world)
    expired = Window(name="0", key="a", state=State.ENDED, deadline=0, closes_at=0, run_id="last")
    for number in range(1, 1000):
        ledger.change(expired, replace)
        expired = replace(expired, name=str(number), after=expired.name, run_id=None)
    (waiting,) = ledger.windows(
        key.removeprefix("window#") for key in world.windows.indexed
    ).values()
    ledger.change(waiting, lambda window: replace(window, after=expired.after))

    finish(world)

    assert (world.ran(), overlaps(world)) == ([[], ["ord_a_1"]], [])


@pytest.fixture
def large(scene, monkeypatch):
    """A window of 2,000 files, with the write units that each item has taken since."""
    world = scene(settings={"max_ids_per_run": 10_000}, max_wait_seconds=600)
    world.files = [f"ord_landing/exports/2026-12-20/part_{n:05}.parquet" for n in range(3000)]
    send_list(world, world.files[:2000])
    world.until(lambda: not world.queue.messages)
    world.units, spend = {}, world.windows.spend

    def count(key, units):
        world.units[key] = world.units.get(key, 0) + units
        return spend(key, units)

    monkeypatch.setattr(world.windows, "spend", count)
    return world


def test_joining_a_large_window_costs_in_proportion_to_what_joins(large):
    send_list(large, large.files[2000:])
    large.until(lambda: not large.queue.messages)

    assert sum(large.units.values()) < 2 * len(large.files[2000:])
    assert large.listed()["windows"][0]["record_ids"] == large.files
    finish(large)
    assert large.ran() == [large.files]


def test_an_id_that_a_page_holds_is_not_added_again(large):
    large.deliver(large.files[0])
    finish(large)

    assert large.ran() == [large.files[:2000]]


def test_an_ended_window_lets_go_of_the_ids_in_its_pages(large):
    assert max(map(size_of, large.windows.items.values())) < 8000
    finish(large)

    assert "parquet" not in str(large.windows.items)


def test_a_passing_throttle_is_waited_out_and_a_lasting_one_is_reported(scene):
    world = scene(max_wait_seconds=60)
    world.dynamodb.throttles_write = lambda _: world.scheduler.now < 3
    send_list(world, [f"ord_a_{number}" for number in range(900)])
    world.until(lambda: not world.queue.messages)
    assert (world.queue.receives, world.log.reasons) == (1, {})

    world.dynamodb.throttles_write = lambda _: True
    world.send("ord_a_late")
    world.until(lambda: world.log.reasons["ledger_unavailable"])


def test_a_key_whose_window_is_throttled_holds_up_no_other(scene):
    world = scene(key="{key}", max_wait_seconds=60)
    world.deliver("ord_hot_1")
    (hot,) = world.windows.indexed
    world.dynamodb.throttles_write = lambda key: key == hot
    send_list(world, ["ord_hot_2", *(f"ord_{number}_1" for number in range(200))])

    world.until(lambda: len(world.ran()) == 200, within=600)


def test_a_window_that_ends_while_its_pages_are_read_is_not_taken_for_none(large, monkeypatch):
    """The next window would know neither its newest events nor that its join was complete."""
    ledger, whole = ledger_of(large), WindowLedger._whole  # noqa: SLF001
    (key_hash,) = (key[4:] for key in large.windows.items if key.startswith("key#"))

    def end_first(self, heads):
        if self is ledger:
            finish(large)
        return whole(self, heads)

    monkeypatch.setattr(WindowLedger, "_whole", end_first)

    _, last = ledger.last_windows([key_hash])[key_hash]

    assert (last.state, bool(last.newest)) == (State.ENDED, True)


def test_an_old_message_whose_window_took_it_unheard_gets_no_letter(scene, monkeypatch):
    world = scene(settings={"retry_hours": 1}, max_wait_seconds=600)
    world.set_polling(is_on=False)
    world.send("ord_a_1")
    world.scheduler.sleep(3 * HOUR)
    write = world.dynamodb.transact_write_items

    def write_and_go_down(**request):
        write(**request)
        world.dynamodb.is_down = True
        raise world.dynamodb.error("InternalFailure")

    monkeypatch.setattr(world.dynamodb, "transact_write_items", write_and_go_down)
    world.set_polling(is_on=True)
    world.scheduler.sleep(60)
    world.dynamodb.is_down = False

    finish(world)

    assert (world.ran(), world.letters()) == ([["ord_a_1"]], [])


def test_a_pointer_that_has_outlived_its_window_is_replaced(scene):
    world = scene(max_wait_seconds=0)
    world.deliver("ord_a_1")
    finish(world)
    (window,) = (key for key in world.windows.items if key.startswith("window#"))
    world.windows.write(window, None)

    world.deliver("ord_a_2")
    finish(world)

    assert (len(world.ran()), world.dynamodb.calls["transact_write_items"]) == (2, 2)


def test_a_refused_window_has_one_letter_though_writes_are_throttled_for_an_hour(scene):
    world = scene(key="{key}", until=["ord_{key}_never"], max_wait_seconds=10)
    world.deliver("ord_a_1")
    ends_at = world.scheduler.now + HOUR
    world.dynamodb.throttles_write = lambda key: (
        "refused" in str(world.windows.items.get(key)) and world.scheduler.now < ends_at
    )

    finish(world)

    assert (world.scheduler.now > ends_at, len(world.letters())) == (True, 1)


def test_a_windows_letter_fits_an_existing_queue_of_256_kb(scene):
    world = scene(
        settings={"max_ids_per_run": 10_000}, shaping={"id_format": None}, max_wait_seconds=60
    )
    world.queue.max_message_bytes = 262_144
    record_ids = [str(uuid.uuid4()) for _ in range(7000)]  # The DAG's params refuse them.
    for start in range(0, 7000, 1000):
        world.queue.send(json.dumps({"record_ids": record_ids[start : start + 1000]}))

    finish(world)

    assert max(len(each.body) for each in world.dead_letters.messages.values()) < 261_000
    assert sorted(i for each in world.letters() for i in each["record_ids"]) == sorted(record_ids)


def test_a_failed_join_is_replayed_with_the_marker_that_a_later_run_also_had(scene):
    world = scene(key="{key}", until=["ord_{key}_SUCCESS"], max_wait_seconds=600)
    first, later = ([f"ord_day_{part}" for part in (*parts, "SUCCESS")] for parts in ("abc", "d"))
    for record_ids in (first, later):
        world.executor.fails = lambda _: len(world.ran()) == 1
        send_list(world, record_ids)
        finish(world)

    act(Action.REPLAY, world, None)
    finish(world)

    assert (world.ran(), world.letters()) == ([first, later, first], [])


def test_a_new_function_that_cannot_see_whether_it_is_paused_starts_nothing(workflow, monkeypatch):
    world = workflow()
    read_tags = world.sqs.list_queue_tags

    def throttled(**request):
        if world.scheduler.now < 60:
            raise world.sqs.error("RequestThrottled")
        return read_tags(**request)

    monkeypatch.setattr(world.sqs, "list_queue_tags", throttled)
    world.deliver("ord_1")

    assert [created > 60 for created, _ in world.runs] == [True]


def test_a_message_that_can_never_learn_of_a_pause_expires(workflow, monkeypatch):
    world = workflow(retry_hours=0.1)

    def fail(**_):
        raise world.sqs.error("InternalError")

    monkeypatch.setattr(world.sqs, "list_queue_tags", fail)
    world.send("ord_1")
    finish(world)

    (letter,) = world.dead_letters.messages.values()
    assert letter.text_of("dagbell.reason").endswith("(last failure: pause_unknown)")


def test_a_key_waits_for_a_late_request_of_a_window_that_was_then_refused(scene):
    world, asked = scene(**IN_TURN), []
    world.executor.seconds_to_run = lambda _: 600

    def answer(request):
        if b"ord_a_1" not in request.body:
            return None
        asked.append(request.json())
        refusal = Response(400, {"detail": "Invalid input for param record_ids: "})
        return Response(504) if len(asked) == 1 else refusal

    world.airflow.interfere = answer
    world.send("ord_a_1")
    world.until(world.letters)
    world.send("ord_a_2")
    world.scheduler.sleep(120)
    world.dag.add_run(asked[0]["dag_run_id"], asked[0]["conf"])

    finish(world)

    assert (world.ran(), overlaps(world)) == ([["ord_a_1"], ["ord_a_2"]], [])


def test_two_wake_ups_at_once_give_a_refused_window_one_letter(scene):
    world = scene(key="{key}", until=["ord_{key}_never"], max_wait_seconds=10)
    world.sqs.fails_entry = lambda queue: queue is world.dead_letters
    world.deliver("ord_a_1")
    world.until(lambda: world.log.reasons["dlq_unwritable"])
    world.set_polling(is_on=False)
    world.scheduler.sleep(100)
    world.sqs.fails_entry = lambda _: False
    (wake_up,) = world.wake_ups.messages.values()
    record = {
        "messageId": "copy",
        "receiptHandle": "none",
        "body": wake_up.body,
        "eventSourceARN": f"arn:{world.wake_ups.name}",
        "attributes": {"SentTimestamp": "0", "ApproximateReceiveCount": "1"},
    }

    for _ in range(2):
        world.scheduler.start(lambda: world.function.invoke({"Records": [record]}))
    world.scheduler.sleep(10)

    assert len(world.letters()) == 1


def test_joins_that_merged_in_a_replay_do_not_run_again_under_its_name(scene):
    world = scene(key="{key}", until=["ord_{key}_SUCCESS"], max_wait_seconds=600)
    world.executor.fails = lambda _: True
    for part in "ab":
        send_list(world, [f"ord_day_{part}", "ord_day_SUCCESS"])
        finish(world)

    for _ in range(2):
        world.faults.counts.clear()  # The replay is named after its number.
        act(Action.REPLAY, world, None)
        finish(world)

    assert world.ran()[2:] == [["ord_day_a", "ord_day_SUCCESS", "ord_day_b"]]


def test_a_passing_failure_at_the_front_of_an_old_line_costs_only_seconds(scene):
    world, tried = scene(settings={"max_ids_per_run": 1}, **IN_TURN), set()

    def fail_each_run_once(request):
        is_new = b"record_ids" in request.body and request.body not in tried
        tried.add(request.body)
        return Response(503) if is_new else None

    world.airflow.interfere = fail_each_run_once
    send_list(world, [f"ord_a_{number}" for number in range(60)])

    world.until(lambda: len(world.ran()) == 60, within=60 * 20, step=5)


@pytest.mark.parametrize("lands", [True, False])
def test_an_old_message_whose_write_may_still_land_gets_another_hour(scene, monkeypatch, lands):
    """Otherwise a window would hold it too, and deleting its dead letter would not stop it."""
    world, requests = scene(settings={"retry_hours": 1}, max_wait_seconds=5), []
    write = world.dynamodb.transact_write_items

    def time_out(**request):
        requests.append(request)
        raise ReadTimeoutError(endpoint_url="memory")

    monkeypatch.setattr(world.dynamodb, "transact_write_items", time_out)
    world.set_polling(is_on=False)
    world.send("ord_a_1")
    world.scheduler.sleep(HOUR + 60)
    world.set_polling(is_on=True)
    world.until(lambda: requests)
    world.scheduler.sleep(30)
    if lands:
        write(**requests[0])
    finish(world)

    assert (world.ran(), len(world.letters())) == (([["ord_a_1"]], 0) if lands else ([], 1))


def test_an_old_message_that_has_just_been_partly_gathered_does_not_expire(scene, monkeypatch):
    world = scene(settings={"retry_hours": 1}, key="{key}", max_wait_seconds=5)
    read, has_failed = WindowLedger.last_windows, []

    def fail_once_after_a_write(ledger, keys):
        if world.windows.indexed and not has_failed:
            has_failed.append(True)
            raise DeferError(Defer.LEDGER_UNAVAILABLE)
        return read(ledger, keys)

    monkeypatch.setattr(WindowLedger, "last_windows", fail_once_after_a_write)
    world.set_polling(is_on=False)
    send_list(world, [f"ord_k{number}_1" for number in range(40)])  # Two transactions' worth.
    world.scheduler.sleep(HOUR + 60)
    world.set_polling(is_on=True)
    finish(world)

    assert (has_failed, len(world.ran()), world.letters()) == ([True], 40, [])
