"""The working tree finishes the work that each release left, and stores the same fields.

tests/released/scenes says how each record came about. If a test fails, change the code.
"""

import base64
import json
import re
import time
from pathlib import Path

import boto3
import pytest

from dagbell_airflow.arrivals.table import missing_ids
from fakes.airflow import running_fake_airflow
from rig.releases import NEWEST, RELEASES
from tests.released.fields import stored_fields
from tests.released.scenes import messages, notes, outbox, packs, scenes_of
from tests.released.stages import START, TriggerStage, messages_in, restored_desk
from tests.support.gateway import APPROVER, OPERATOR, Refusal
from tests.support.harness import reason_of
from tests.support.on_call import OnCall

RELEASED = Path(__file__).parents[1] / "released"
# These are still read, as the tests below show, but other items are written in their place.
SUPERSEDED = re.compile("claim#rerun#|claim#clearing#|#replay#")
NEW_ATTRIBUTE = re.compile(r"/\w+(: dict|/[NS]: str)")


def left(*scenes):
    """Runs a test with each release's record of each scene, as `saved`."""
    cases = {
        f"{version}-{scene}": RELEASED / version / "stored" / f"{scene}.json"
        for scene in scenes
        for version in RELEASES
        if scene in scenes_of(version)
    }
    assert {path.stem for path in cases.values()} == set(scenes)
    return pytest.mark.parametrize("saved", cases.values(), ids=cases, indirect=True)


@pytest.fixture
def saved(request, mocked_aws):
    return json.loads(request.param.read_text())


@pytest.fixture
def stage(saved, make_trigger):
    return TriggerStage.restored(make_trigger, saved)


def event(record_id):
    return {"record_id": record_id, "event_id": record_id}


def creations(stage):
    return [each.json()["conf"]["record_ids"] for each in stage.trigger.calls("POST", "/dagRuns")]


@pytest.mark.parametrize("scene", scenes_of(NEWEST))
def test_the_same_fields_are_stored(scene, make_trigger):
    """During a deployment the last release reads what we write, and a new field can fail it.

    A new kind of item cannot, and nor can a new attribute of an item, as it never asks for those.
    """
    record = RELEASED / NEWEST / "stored" / f"{scene}.json"
    released = stored_fields(json.loads(record.read_text()))

    today = stored_fields(scenes_of(NEWEST)[scene](make_trigger))

    for kind in (each for each in released if not SUPERSEDED.search(each)):
        assert today[kind] >= released[kind], kind
        assert all(NEW_ATTRIBUTE.fullmatch(each) for each in today[kind] - released[kind]), kind


@left("unconfirmed_runs")
def test_a_queued_message_is_a_repeat_of_its_run(stage):
    assert (len(stage.waiting), len(stage.dag.runs)) == (9, 9)

    assert stage.redeliver() == 0
    assert (stage.trigger.total("Duplicates"), len(stage.dag.runs)) == (9, 9)


@left("dead_letters")
def test_a_redriven_dead_letter_runs_only_what_was_refused(saved, make_trigger):
    desk = restored_desk(saved, fifo=True)
    assert desk.finish(OPERATOR, "look")["reasons"] == {"params_refused": 2}
    desk.execute(desk.request("redrive"))
    one, two = sorted(messages_in(desk.queue), key=lambda each: each["group"])
    assert (one["group"], two["group"]) == ("one", "two")
    assert base64.b64decode(one["attributes"]["trace"]["BinaryValue"]) == b"\x00\xff"
    assert b"theirs-9" in base64.b64decode(two["attributes"]["dagbell.attributes"]["BinaryValue"])

    boto3.client("dynamodb").delete_table(TableName="ledger")  # The trigger makes its own.
    stage = TriggerStage.restored(make_trigger, saved)
    for each in (one, two):
        texts = {name: v.get("StringValue", "") for name, v in each["attributes"].items()}
        stage.send(each["body"], group=each["group"], attributes=texts)

    assert stage.trigger.ran() == ["ord_1", "ord_2", "new_1", "new_2"]


@left("dead_letters")
def test_attributes_are_folded_as_before(saved, make_trigger):
    def folded(state):
        return state["dead_letters"][1]["attributes"]["dagbell.attributes"]

    assert folded(messages.dead_letters(make_trigger)) == folded(saved)


@left("pack_claimed", "pack_unconfirmed", "pack_delivered", "pack_halved", "pack_partly_refused")
def test_a_packs_events_run_once_when_they_come_back_apart(stage):
    stage.clock.now += 60
    for message in stage.waiting[::-1]:
        stage.trigger.settle(message)

    assert sorted(stage.trigger.ran()) == sorted(packs.RECORD_IDS)


@left("pack_delivered")
def test_a_delivered_pack_stays_delivered_after_its_run_is_deleted(stage):
    stage.dag.runs.clear()

    assert (stage.redeliver(), creations(stage)) == (0, [])


@left("window_open")
def test_an_open_window_knows_its_repeats_takes_more_and_closes_on_time(saved, stage):
    names = {json.loads(each["body"])["window"] for each in saved["waiting"]}
    stage.clock.now += 300
    stage.send(event("a/3"), event("b/1"))

    assert (stage.redeliver(after_seconds=99), stage.trigger.runs()) == (2, [])
    assert (stage.redeliver(after_seconds=1), stage.trigger.runs()) == (1, [["b/1"]])
    assert stage.redeliver(after_seconds=200) == 0
    assert (stage.trigger.runs(), set(stage.dag.runs)) == ([["b/1"], ["a/1", "a/2", "a/3"]], names)


@left("window_incomplete", "window_in_grace")
def test_a_join_is_listed_and_runs_when_its_last_event_comes(stage):
    (window,) = stage.trigger.call({"dagbell": "windows", "about": {}})["answer"]["windows"]
    assert (window["key"], window["missing"]) == ("a", ["a/customers"])

    stage.send(event("a/customers"))

    assert (stage.redeliver(), stage.trigger.runs()) == (0, [["a/orders", "a/customers"]])


@left("window_in_grace")
def test_a_join_that_had_its_grace_gets_no_more(stage):
    assert stage.redeliver(after_seconds=99) == 1
    assert stage.redeliver(after_seconds=100) == 0

    (letter,) = stage.trigger.dead_letters()
    assert reason_of(letter).startswith("incomplete")


@left("window_closed", "window_unconfirmed")
def test_a_closed_window_runs_once_and_takes_no_more(stage):
    stage.send(event("a/1"), event("a/3"))

    assert stage.redeliver(after_seconds=600) == 0
    assert stage.trigger.runs() == [["a/1", "a/2"], ["a/3"]]


@left("window_refused")
def test_a_refused_window_becomes_its_dead_letter_on_time(stage):
    assert (stage.redeliver(after_seconds=899), stage.trigger.dead_letters()) == (1, [])
    assert stage.redeliver(after_seconds=1) == 0

    (letter,) = stage.trigger.dead_letters()
    assert reason_of(letter).startswith("expired")
    assert reason_of(letter).endswith("(last failure: airflow_unreachable)")
    assert json.loads(letter["Body"])["record_ids"] == ["a/1", "a/2"]


@left("window_dead")
def test_a_windows_dead_letter_that_has_its_run_is_a_repeat(saved, stage):
    (letter,) = saved["dead_letters"]
    first_id = letter["attributes"]["dagbell.message_id"]["StringValue"]

    stage.send(letter["body"], attributes={"dagbell.message_id": first_id})

    assert (stage.waiting, stage.trigger.total("Duplicates")) == ([], 1)


@left("windows_in_line")
def test_a_line_of_windows_runs_one_at_a_time_and_in_order(stage):
    stage.send(event("a/1"), event("a/8"))

    for count in (1, 2, 3):
        stage.redeliver(after_seconds=60)
        assert len(stage.dag.runs) == count
        stage.dag.executed = count

    assert stage.redeliver(after_seconds=60) == 0
    assert stage.trigger.runs() == [[f"a/{n}", f"a/{n + 1}"] for n in (1, 3, 5, 7)]


@left("window_swept")
def test_a_spare_wake_up_closes_its_window(stage):
    assert (stage.redeliver(), stage.trigger.runs()) == (0, [["a/1"]])


@left("rerun_noted", "rerun_given_up")
def test_a_rerun_that_has_not_cleared_does_so_at_once(stage):
    assert (stage.redeliver(), stage.dag.cleared) == (0, ["scheduled"])


@left("rerun_clearing")
def test_a_rerun_waits_for_a_request_that_may_still_arrive(stage):
    assert (stage.redeliver(after_seconds=890), stage.dag.cleared) == (1, [])
    assert (stage.redeliver(after_seconds=10), stage.dag.cleared) == (0, ["scheduled"])


@left("rerun_clearing")
def test_a_request_that_does_arrive_late_is_the_rerun(stage):
    assert stage.redeliver(after_seconds=30) == 1
    stage.dag.set_state("scheduled", "queued")
    stage.clock.now += 1000
    stage.dag.set_state("scheduled", "success")

    assert (stage.redeliver(), stage.dag.cleared) == (0, [])


@left("rerun_unconfirmed", "rerun_done")
def test_a_rerun_that_has_cleared_does_not_again(stage):
    stage.clock.now += 1000
    stage.dag.set_state("scheduled", "success")

    assert (stage.redeliver(), stage.dag.cleared) == (0, [])


@left("rerun_done")
def test_a_finished_rerun_does_not_bring_back_a_deleted_run(stage):
    stage.dag.runs.clear()
    stage.dag.dated_runs.clear()

    assert (stage.redeliver(), creations(stage)) == (0, [])


@left("bookmark")
def test_a_bookmark_saves_the_work_that_was_done(stage):
    assert (stage.redeliver(), creations(stage)) == (0, [["ord_3"]])

    (letter,) = stage.trigger.dead_letters()
    assert reason_of(letter).startswith("params_refused")


@left("oldest_waiting")
def test_a_new_message_gives_way_to_the_oldest(stage):
    stage.dag.executed = 1
    stage.send("ord_4")
    stage.redeliver()

    assert creations(stage) == [["ord_3"]]


@left("replay")
def test_a_replay_does_not_clear_a_run_twice(stage):
    def is_rerun(name):
        about = {"name": name, "run_id": "failed", "ended_at": stage.clock.now}
        return stage.trigger.call({"dagbell": "rerun", "about": about})["answer"]["is_rerun"]

    stage.clock.now += 60
    stage.dag.set_state("failed", "failed")

    assert (is_rerun("fix"), is_rerun("another")) == (False, True)


@left("watch_login")
def test_a_watch_whose_login_worked_needs_no_turn(stage):
    stage.clock.now += 300

    stage.trigger.call({"dagbell": "watch", "turn": 0})

    assert len(stage.trigger.calls("POST", "/auth/token")) == 1


@left("arrival")
def test_a_sensor_finds_an_arrival_and_an_older_message_leaves_it(stage, monkeypatch):
    stage.clock.now -= 60
    stage.send("ord_1")
    monkeypatch.setattr(time, "time", stage.clock)
    dynamodb = boto3.client("dynamodb")

    assert missing_ids(dynamodb, "ledger", ["ord_1", "ord_2"], START) == ["ord_2"]
    assert missing_ids(dynamodb, "ledger", ["ord_1"], START + 1) == ["ord_1"]


@left("pause")
def test_a_pause_holds_until_it_is_resumed(saved, dagbell, monkeypatch):
    with running_fake_airflow() as airflow:
        on_call = OnCall(dagbell, airflow, monkeypatch)
        url = on_call.trigger.settings.dead_letter_queue_url
        on_call.trigger.sqs.tag_queue(QueueUrl=url, Tags=saved["tags"])

        (held,) = on_call.receive("ord_1")
        assert f"by user/moto: {notes.WHY}" in on_call("pause", "orders", "--dry-run").stdout
        on_call("resume", "orders", "--yes")
        assert (on_call.trigger.invoke(held), on_call.trigger.ran()) == ([], ["ord_1"])


@left("plans")
def test_each_plan_goes_on_from_its_state(saved):
    desk, plans = restored_desk(saved), saved["answers"]
    listed = desk.call(APPROVER, "approvals")["plans"]
    assert {each["id"] for each in listed} == {plans["pending"]["id"], plans["approved"]["id"]}
    assert (
        desk.request("redrive", ids=[m["id"] for m in saved["dead_letters"][:2]])["state"]
        == "pending"
    )

    desk.approve(desk.call(OPERATOR, "submit", plan=plans["planned"]["id"], why="It is a test"))
    desk.approve(plans["pending"])
    for state in ("planned", "pending", "approved"):
        assert desk.execute(plans[state])["count"] == 1
    for state, refusal in {"denied": "was denied", "done": "already been carried out"}.items():
        with pytest.raises(Refusal, match=refusal):
            desk.execute(plans[state])
    assert desk.depths() == (2, 1)


@left("plans")
def test_audit_records_are_read_as_they_were_written(saved):
    records = restored_desk(saved).call(APPROVER, "audit")["records"]

    assert saved["trail"]
    assert records[: len(saved["trail"])] == saved["trail"]


@left("planning_half_done")
def test_a_plan_that_is_half_made_gets_every_letter(saved):
    desk = restored_desk(saved)

    plan = desk.finish(OPERATOR, "continue", sweep=saved["answers"]["step"]["sweep"])

    assert (plan["count"], desk.depths()) == (12, (0, 12))


@left("redrive_half_done")
def test_a_redrive_that_is_half_done_moves_the_rest(saved):
    desk = restored_desk(saved)
    assert desk.depths() == (10, 2)

    result = desk.finish(OPERATOR, "continue", sweep=saved["answers"]["step"]["sweep"])

    assert (result["count"], result["complete"], desk.depths()) == (12, True, (12, 0))


@left("redrive_interrupted")
def test_a_redrive_that_was_interrupted_can_be_run_again(saved):
    desk = restored_desk(saved)
    desk.clock.now += 60

    result = desk.execute(saved["answers"]["plan"])

    assert (result["count"], result["complete"], desk.depths()) == (2, True, (2, 0))


@left("long_listing")
def test_a_listings_pages_can_be_read(saved):
    look = saved["answers"]["look"]

    page = restored_desk(saved).call(OPERATOR, "page", sweep=look["listing"], page=0)

    assert [each["record_ids"] for each in page["messages"]] == [["ord_1"]]


@left("outbox_row")
def test_a_row_is_written_as_before_to_the_table_that_users_have(saved, make_trigger):
    """test_upgrade.py relays a release's rows from the Spanner emulator."""
    today = outbox.outbox_row(make_trigger)

    assert today["schema"].split() == saved["schema"].split()
    assert [row["values"] for row in today["rows"]] == [row["values"] for row in saved["rows"]]
