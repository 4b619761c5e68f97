"""One execution is owed to each event, window and replay, whatever Airflow and people do."""

import json
from datetime import UTC, datetime

import pytest

from fakes.server import HANG_UP, Response
from simulation.functions import DELIVERY
from simulation.world import DAG_ID
from soak.people import Action, act

HOUR = 3600
DAY = datetime(2026, 12, 1, tzinfo=UTC)
SCHEDULED = "scheduled__2026-12-01"
WINDOWS = {"gather": {"key": "{day}", "max_wait_seconds": 0}}
MAY_RERUN = [
    (action, f"{resource}:{DAG_ID}")
    for action in ("can_read", "can_edit", "can_create")
    for resource in ("DAG", "DAG Run")
]

both_ways = pytest.mark.parametrize("way", [{}, WINDOWS], ids=["events", "windows"])


@pytest.fixture
def rerunning(workflow):
    """Its date has a scheduled run, which has ended."""

    def make(*, fails=False, **keys):
        dating = {"id_format": "ord_{day}_{part}", "logical_date": "{day}"}
        world = workflow(DAY.timestamp() + HOUR, if_date_taken="rerun", **dating, **keys)
        world.executor.fails = lambda _: fails
        world.dag.add_run(SCHEDULED, {}, DAY)
        world.scheduler.sleep(10)
        return world

    return make


def files(count):
    return [f"ord_20261201_{number}" for number in range(count)]


def is_clear(request):
    return request.path.endswith("/clear")


def reruns(world):
    return sum(each.cause == DELIVERY for each in world.executor.executions)


def finish(world):
    world.work_off(12 * HOUR)
    assert not world.has_work


@pytest.mark.parametrize(
    "way",
    [
        {},
        {"fifo": True},
        {"gather": {"key": "{id}", "max_wait_seconds": 0}},
        {"gather": WINDOWS["gather"] | {"one_at_a_time": True}, "max_ids_per_run": 2},
    ],
    ids=["events", "fifo", "windows", "a line of windows"],
)
def test_a_burst_for_one_date_shares_at_most_two_executions(rerunning, way):
    world = rerunning(retry_hours=3, **way)
    world.executor.seconds_to_run = lambda _: 200
    for each in files(20):
        world.queue.send(each, "group" if "fifo" in way else None)

    finish(world)

    assert (1 <= reruns(world) <= 2, world.letters()) == (True, [])


@both_ways
def test_an_event_that_comes_during_a_rerun_gets_another(rerunning, way):
    world = rerunning(**way)
    world.executor.seconds_to_run = lambda _: 600
    for each in files(2):
        world.send(each)
        world.scheduler.sleep(60)

    finish(world)

    assert reruns(world) == 2


@both_ways
def test_a_letter_whose_clear_got_no_reply_is_not_rerun_again_by_its_redrive(rerunning, way):
    world = rerunning(retry_hours=1, **way)

    def go_down(request):
        world.pool.is_refusing = is_clear(request)
        return is_clear(request)

    world.airflow.lose_reply = go_down
    world.send(*files(1))
    world.until(world.letters, within=2 * HOUR, step=10)
    world.pool.is_refusing = False

    world.redrive_all()
    finish(world)

    assert (reruns(world), world.letters()) == (1, [])


@both_ways
def test_a_rerun_happens_though_each_call_takes_eleven_seconds(rerunning, way):
    world = rerunning(**way)
    world.pool.seconds_a_call = 11
    world.send(*files(1))

    finish(world)

    assert (reruns(world), world.letters()) == (1, [])


@both_ways
def test_what_never_has_the_time_to_run_expires(rerunning, way):
    world = rerunning(retry_hours=0.1, timeout_seconds=20, **way)
    world.pool.seconds_a_call = 9
    world.send(*files(1))

    finish(world)

    (letter,) = world.dead_letters.messages.values()
    assert letter.text_of("dagbell.reason").endswith("(last failure: out_of_time)")


@both_ways
@pytest.mark.parametrize(
    ("answer", "may_read_tasks"), [(Response(503), True), (Response(503), False), (HANG_UP, True)]
)
def test_a_person_who_clears_one_task_does_not_cancel_a_rerun(
    rerunning, way, answer, may_read_tasks
):
    world, asked = rerunning(**way), []
    if not may_read_tasks:
        world.airflow.create_user("admin", "admin", MAY_RERUN)
    world.airflow.interfere = lambda r: (asked.append(r) or answer) if is_clear(r) else None
    world.send(*files(1))
    world.until(lambda: asked)
    world.airflow.interfere = lambda _: None

    world.dag.clear_one_task(SCHEDULED)
    finish(world)

    assert (reruns(world), world.letters()) == (1, [])


@pytest.mark.parametrize("may_read_tasks", [True, False])
def test_a_clear_that_got_no_reply_is_not_repeated(rerunning, may_read_tasks):
    world = rerunning()
    if not may_read_tasks:
        world.airflow.create_user("admin", "admin", MAY_RERUN)
    world.airflow.lose_reply = is_clear
    world.send(*files(1))

    finish(world)

    assert reruns(world) == 1


def test_a_scheduled_run_that_dagbell_cleared_is_listed_counted_and_replayed(rerunning):
    def ask(question, **about):
        return world.function.invoke({"dagbell": question, "about": about})["answer"]

    def failed():
        listed = ask("runs", states=["failed"], since=None, until=None, cursor=None)["runs"]
        return [each["id"] for each in listed], ask("summary")["failed"]

    world = rerunning(fails=True)
    assert failed() == ([], 0)
    world.deliver(*files(1))
    world.scheduler.sleep(10)
    assert failed() == ([SCHEDULED], 1)

    act(Action.REPLAY, world, None)

    assert [each.cause for each in world.executor.executions] == ["", DELIVERY, "replay-1"]


def test_a_replay_whose_clear_timed_out_clears_once_when_it_is_repeated(rerunning):
    world = rerunning(fails=True)
    world.deliver(*files(1))
    world.scheduler.sleep(10)
    world.executor.seconds_to_run = lambda _: 0

    def time_out(request):  # The run has failed again before the command is repeated.
        if is_clear(request):
            world.dag.set_state(SCHEDULED, "failed")
        return is_clear(request)

    world.airflow.lose_reply = time_out
    act(Action.REPLAY, world, None)

    assert world.dag.cleared == [SCHEDULED] * 2


def test_a_fifo_group_that_reruns_many_dates_is_not_slowed_by_its_own_age(rerunning):
    world = rerunning(fifo=True)
    world.executor.seconds_to_run = lambda _: 30
    world.set_polling(is_on=False)
    for day in range(1, 29):
        for part in "ab":
            world.queue.send(f"ord_202602{day:02}_{part}", "group")
    world.scheduler.sleep(2 * HOUR)

    world.set_polling(is_on=True)
    world.work_off(HOUR)

    assert (world.has_work, reruns(world)) == (False, 2 * 28)


def test_an_old_message_that_gets_further_without_starting_a_run_does_not_expire(rerunning):
    world, asked = rerunning(retry_hours=0.01, max_ids_per_run=1), []

    def fail_now_and_then(request):
        asked.append(request)
        return Response(503) if len(asked) % 15 == 0 else None

    world.airflow.interfere = fail_now_and_then
    world.queue.send(json.dumps({"record_ids": files(100)}))
    world.set_polling(is_on=False)
    world.scheduler.sleep(5)
    world.set_polling(is_on=True)

    finish(world)

    assert (reruns(world), world.letters()) == (1, [])


@pytest.mark.parametrize(("may_read_tasks", "executions"), [(True, 1), (False, 2)])
def test_a_clear_that_always_works_despite_an_error_is_not_made_again_and_again(
    rerunning, may_read_tasks, executions
):
    world = rerunning()
    if not may_read_tasks:
        world.airflow.create_user("admin", "admin", MAY_RERUN)
    world.airflow.interfere = lambda request: (
        world.dag.set_state(SCHEDULED, "queued") and Response(503) if is_clear(request) else None
    )
    world.send(*files(1))

    finish(world)

    assert (reruns(world), world.letters()) == (executions, [])


@both_ways
def test_work_that_a_pause_has_made_old_gets_its_chances_with_a_slow_airflow(rerunning, way):
    world = rerunning(retry_hours=1, **way)
    world.send(*files(1))
    world.until(lambda: not way or world.windows.indexed)
    world.set_polling(is_on=False)
    world.scheduler.sleep(3 * HOUR)
    world.pool.seconds_a_call = 11
    world.set_polling(is_on=True)

    finish(world)

    assert (reruns(world), world.letters()) == (1, [])
