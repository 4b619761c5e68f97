"""Gathering's calls to DynamoDB and SQS, on moto, with what it logs and what it leaves stored."""

import json
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import boto3
import pytest

from dagbell.core.errors import DagbellError
from dagbell.core.timing import Deadline
from dagbell.reading.shaping import Gathering, Shaping
from dagbell.sqs.queue import Queue
from dagbell.trigger.common.dynamodb import Table
from dagbell.trigger.delivery.gathered import removal
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.window import State, Window
from tests.support.gathering import WAKE_UP_ARN, Gathers
from tests.support.harness import context, reason_of

JOIN = Gathering(key="{day}", until=["in/{day}/a.csv", "in/{day}/b.csv"], max_wait_seconds=600)


@pytest.fixture
def join(make_trigger):
    return Gathers(make_trigger, Shaping(id_format="in/{day}/{file}", gathering=JOIN))


def test_a_join_is_logged_from_its_first_event_to_its_run(join):
    trigger = join.trigger
    first, second = (trigger.message(f"in/24/{name}.csv") for name in "ab")

    assert trigger.invoke(first) == trigger.invoke(second, first) == []
    assert join.wake() == []

    (started,) = trigger.logs("started")
    assert started["record_ids"] == ["in/24/a.csv", "in/24/b.csv"]
    assert {line["window"] for line in trigger.logs("gathered")} == {started["run_id"]}
    totals = ["Gathered", "Duplicates", "WindowsOpened", "WindowsClosed", "Started"]
    assert [trigger.total(each) for each in totals] == [2, 1, 1, 1, 1]


@pytest.mark.parametrize("has_run_before", [False, True])
def test_two_functions_that_open_a_keys_window_at_once_share_one(join, has_run_before):
    trigger, files = join.trigger, ["in/24/a.csv", "in/24/b.csv"]
    if has_run_before:
        trigger.invoke(*map(trigger.message, files))
        join.wake()
    first, rivals = trigger.message(files[0]), [trigger.message(files[1])]

    def overtake(**_):
        if rivals:
            trigger.invoke(rivals.pop(), function=trigger.another_function())

    trigger.on_aws("provide-client-params.dynamodb.TransactWriteItems", overtake)
    trigger.invoke(first, function=trigger.another_function())
    join.wake()

    assert trigger.runs()[has_run_before:] == [files[::-1]]


def test_a_window_that_waits_as_it_should_reports_no_trouble(join):
    join.trigger.invoke(join.trigger.message("in/24/a.csv"))
    join.trigger.clock.now += 100

    assert len(join.wake()) == 1

    assert list(join.trigger.delays.values()) == [500]
    assert join.trigger.total("WindowOverdue") == join.trigger.total("Deferred") == 0


def test_an_incomplete_letter_names_what_is_missing(join):
    join.trigger.invoke(join.trigger.message("in/24/a.csv"))
    join.trigger.clock.now += 600

    assert join.wake() == []

    (letter,) = join.trigger.dead_letters()
    assert reason_of(letter).startswith("incomplete:")
    assert reason_of(letter).endswith("(missing in/24/b.csv)")
    assert join.trigger.logs("rejected")[0]["detail"] == "missing in/24/b.csv"


def test_a_key_that_is_held_up_is_overdue_and_names_the_run(make_trigger):
    rules = Gathering(max_wait_seconds=0, one_at_a_time=True)
    gathers = Gathers(make_trigger, Shaping(gathering=rules))
    trigger = gathers.trigger
    for each in ("a", "b"):
        trigger.invoke(trigger.message(each))
        gathers.wake()
    trigger.clock.now += 4000

    assert len(gathers.wake()) == 1

    line = trigger.logs("deferred")[-1]
    assert (line["reason"], line["detail"]) == ("key_busy", trigger.logs("started")[0]["run_id"])
    assert trigger.total("WindowOverdue") == 4000


def test_no_window_opens_if_its_wake_up_cannot_be_sent(join):
    trigger = join.trigger
    trigger.sqs.delete_queue(QueueUrl=trigger.settings.wake_up_queue_url)
    message = trigger.message("in/24/a.csv")

    assert trigger.invoke(message) == [message]

    assert trigger.reasons() == ["wake_up_unsent"]
    assert join.items() == []


def test_wake_ups_stay_while_the_table_is_out_of_reach(join):
    join.trigger.invoke(join.trigger.message("in/24/a.csv"))
    boto3.client("dynamodb").delete_table(TableName="windows")

    assert len(join.wake()) == 1

    assert join.trigger.reasons() == ["ledger_unavailable"]


def test_a_window_whose_ids_no_longer_share_a_conf_is_not_run_with_the_wrong_one(join):
    trigger = join.trigger
    trigger.invoke(*(trigger.message(f"in/24/{name}.csv") for name in "ab"))
    shaping = replace(trigger.settings.shaping, conf={"file": "{file}"})
    trigger.settings = replace(trigger.settings, shaping=shaping)
    trigger.function = trigger.another_function()

    assert join.wake() == []

    assert not trigger.runs()
    assert reason_of(trigger.dead_letters()[0]).startswith("gathering_changed:")


def test_a_function_that_no_longer_gathers_leaves_wake_ups_alone(trigger):
    wake_up = trigger.message({"window": "dagbell__1"}) | {"eventSourceARN": WAKE_UP_ARN}

    assert trigger.invoke(wake_up) == [wake_up]
    assert not trigger.dead_letters()


def test_removing_gather_makes_one_dead_letter_of_each_open_window(join, monkeypatch):
    trigger, answers = join.trigger, []
    trigger.invoke(*(trigger.message(f"in/{day}/a.csv") for day in range(8)))
    monkeypatch.setattr("urllib3.request", lambda *_, body, **__: answers.append(json.loads(body)))
    url = trigger.settings.dead_letter_queue_url
    event = dict.fromkeys(["StackId", "RequestId", "LogicalResourceId", "ResponseURL"], "x") | {
        "ResourceProperties": {"Table": "windows", "DeadLetterQueueUrl": url}
    }

    for kind in ("Create", "Update"):
        removal.handler(event | {"RequestType": kind}, context(900))
    assert Queue(trigger.sqs, url).depth().total == 0
    for _ in range(2):
        removal.handler(event | {"RequestType": "Delete"}, context(900))

    letters = trigger.dead_letters()
    assert sorted(json.loads(each["Body"])["record_ids"] for each in letters) == [
        [f"in/{day}/a.csv"] for day in range(8)
    ]
    assert {reason_of(each).split(":")[0] for each in letters} == {"gathering_changed"}
    assert [each["Status"] for each in answers] == ["SUCCESS"] * 4


def test_removal_works_on_a_hundred_windows_at_a_time_and_goes_on_after_a_failure():
    """One at a time, 50,000 windows would outlast the function."""
    stored = {str(n): Window(name=str(n), key="", deadline=0, closes_at=0) for n in range(300)}
    together, sent, refusing = threading.Barrier(10, timeout=10), [], {"150"}

    def unfinished():
        return ((each, {}) for each in list(stored.values()) if each.state is not State.ENDED)

    def change(window, decide):
        stored[window.name] = decide(window)
        return stored[window.name]

    def send(letters):
        if refusing:
            together.wait()
        if unsent := refusing & letters.keys():
            return unsent
        return sent.extend(letters)

    parts = SimpleNamespace(unfinished=unfinished, change=change), SimpleNamespace(send=send)

    with pytest.raises(DagbellError, match="refused 1 of the open windows"):
        removal.dead_letter_windows(*parts)
    refusing.clear()
    removal.dead_letter_windows(*parts)

    assert sorted(sent) == sorted(stored)
    assert not list(unfinished())


def test_a_stored_window_and_its_wake_up_keep_their_meaning(join):
    """These are stored formats. A later release must still open them."""
    name = "dagbell__" + "0" * 32
    window = (
        f'{{"name":"{name}","key":"24","version":3,"state":"open","record_ids":["in/24/a.csv"],'
        '"has_until":true,"missing":["in/24/b.csv"],"deadline":4102444800,"closes_at":4102444800,'
        '"after":null,"run_id":null,"reason":null,"detail":null,"letter_at":0}'
    )
    items = [
        {"key": {"S": f"window#{name}"}, "version": {"N": "3"}, "window": {"S": window}},
        {"key": {"S": "key#d6709ca337a02e1cdd9504b570aeb5af"}, "window": {"S": name}},
    ]
    for item in items:
        boto3.client("dynamodb").put_item(TableName="windows", Item=item)
    trigger = join.trigger
    trigger.invoke(trigger.message("in/24/b.csv"))
    wake_up = trigger.message({"window": name, "version": 1, "is_spare": False})

    assert trigger.invoke(wake_up | {"eventSourceARN": WAKE_UP_ARN}) == []

    (run,) = trigger.airflow.runs("process_orders")
    assert (run["dag_run_id"], run["conf"]["record_ids"]) == (name, ["in/24/a.csv", "in/24/b.csv"])


def test_a_listing_resumes_after_any_window(join):
    join.trigger.invoke(*(join.trigger.message(f"in/{day}/a.csv") for day in range(5)))
    deadline = Deadline(join.trigger.clock)
    deadline.set(60)
    ledger = WindowLedger(
        Table(partial(boto3.client, "dynamodb"), "windows", deadline, join.trigger.clock)
    )
    listed = list(ledger.unfinished())

    rest = list(ledger.unfinished(listed[1][1]))

    assert len(listed) == 5
    assert rest == listed[2:]
