"""Finding dead letters by what they hold, listing many, and what a plan asks for and says."""

import json
import uuid

import pytest

from dagbell.gateway.service import answer
from dagbell.gateway.sweeping import listings
from tests.support.gateway import APPROVER, OPERATOR, Refusal, SlowTarget

CARD = "4111111111111111"


@pytest.fixture
def run(desk, dagbell):
    with desk.command_line() as run:
        yield run


def event(record_id, event_id=None):
    return json.dumps({"record_id": record_id, "event_id": event_id})


def test_one_known_record_among_2000_dead_letters_is_found_and_redriven(desk, run):
    queue = desk.use_letters(event(f"ord_{n}", f"evt_{n}") for n in range(2000))

    by_record = run("dlq show orders --record ord_1234").stdout
    by_event = json.loads(run("dlq list orders --event evt_1234 --json").stdout)
    redriven = run("dlq redrive orders --record ord_1234 --yes").stdout

    assert "Valid IDs: ord_1234\nEvent IDs: evt_1234" in by_record
    assert [each["record_ids"] for each in by_event["messages"]] == [["ord_1234"]]
    assert "1 of 2,000 dead letters (under 0.1%)" in redriven
    assert queue.acted_on == [by_event["messages"][0]["id"]]


def test_2000_dead_letters_are_listed_and_their_ids_exported(desk, run):
    record_ids = [f"ord_{n}" for n in range(2000)]
    desk.use_letters(map(event, record_ids))

    listed = json.loads(run("dlq list orders --limit 1500 --json").stdout)["messages"]
    recorded = [item for record in desk.trail() for item in record.get("items", [])]

    assert len({each["id"] for each in listed}) == len(listed) == 1500
    assert sorted(recorded) == sorted(each["id"] for each in listed)
    assert sorted(run("dlq list orders --ids").stdout.splitlines()) == sorted(record_ids)
    assert "These are 20 of 2,000. Raise --limit" in run("dlq list orders").stdout


def test_an_export_has_every_id_of_a_large_message_once_and_says_what_it_lacks(desk, run):
    record_ids = [f"ord_{n}_{'x' * 200}" for n in range(2500)]
    desk.add(body=json.dumps({"record_ids": record_ids}))
    desk.add(body=event(record_ids[0]))
    desk.add(2, "personal_data", event(CARD))

    result = run("dlq list orders --ids")

    assert result.stdout.splitlines() == record_ids
    assert "No record ID can be shown for 2 dead letters" in result.stderr
    assert run(f"dlq show orders --record {record_ids[-1]}").exit_code == 0


def test_only_the_person_who_looked_can_fetch_a_page(desk, monkeypatch):
    monkeypatch.setattr(listings, "_PAGE_BYTES", 1)
    desk.add(2)
    found = desk.finish(OPERATOR, "look", samples=2)

    assert len(desk.call(OPERATOR, "page", sweep=found["listing"])["messages"]) == 1
    with pytest.raises(Refusal, match="no such listing"):
        desk.call(APPROVER, "page", sweep=found["listing"])


def test_the_message_id_that_trace_shows_selects_a_letter_with_no_ids_of_its_own(desk, run):
    first_id = str(uuid.uuid4())
    (letter,) = desk.add(1, "unreadable", "{broken", **{"dagbell.message_id": first_id})
    desk.add(2)

    assert letter in run(f"dlq show orders --event {first_id}").stdout
    for given in (first_id, "ord_1"):
        assert "as --record or --event" in run(f"dlq show orders {given}").stderr


def test_a_delete_by_record_takes_only_the_letters_that_meet_every_filter(desk, run):
    desk.add(body=event("ord_1", "evt_1"))
    desk.add(body=event("ord_1", "evt_2"))
    desk.add(body=event("ord_2", "evt_2"))
    asked = run("dlq delete orders --record ord_1 --event evt_2 --why Testing --yes --json")
    plan = desk.approve(json.loads(asked.stdout))

    assert "Deleted 1 of 1." in run(f"dlq delete orders --plan {plan['id']}").stdout
    assert run("dlq show orders --record ord_1 --event evt_2").exit_code == 1
    assert desk.depths() == (0, 2)


@pytest.mark.parametrize("option", ["--record", "--event"])
@pytest.mark.parametrize(
    ("body", "right", "wrong"),
    [
        ("Annabel", "Annabel", "Barbara"),
        (event(CARD, CARD), CARD, "4012888888881881"),
        (event(f"card_{CARD}", f"card_{CARD}"), f"card_{CARD}", "card_4012888888881881"),
        (event("Ann Lee", "Ann Lee"), "Ann Lee", "Bob Lee"),
        (event("ord_1", "Annabel"), "Annabel", "Barbara"),
        (json.dumps({"record_id": "ord_1", "customer": "cus Ann"}), "cus Ann", "cus Bob"),
    ],
)
def test_a_right_guess_at_a_hidden_value_looks_like_a_wrong_one(
    desk, run, option, body, right, wrong
):
    desk.add(body=body)

    outputs = [run(["dlq", "list", "orders", option, guess]).output for guess in (right, wrong)]

    assert outputs[0] == outputs[1]
    assert "If masking hides that ID, it selects nothing" in outputs[0]
    assert right not in run("dlq list orders --ids").output + json.dumps(desk.trail())


def test_a_gateway_that_would_ignore_the_filter_changes_nothing(desk, run, monkeypatch):
    def answer_as_released(services, caller, fields):
        reply = answer(services, caller, fields | {"records": None})
        del reply["selection"]["records"]
        return reply

    monkeypatch.setattr("dagbell.gateway.handler.answer", answer_as_released)
    desk.add(2)

    assert "Run `cdk deploy`" in run("dlq redrive orders --record ord_9 --yes").stderr
    assert desk.depths() == (0, 2)


@pytest.mark.parametrize("command", ["redrive orders", "delete orders --reason expired"])
def test_a_missing_why_is_asked_for_before_the_plan_is_made(desk, run, command):
    queue = SlowTarget(500, desk.clock, 1)
    desk.use(queue)
    start = desk.clock.now

    result = run(f"dlq {command} --yes")

    assert (result.exit_code, result.stdout) == (1, "")
    assert "Tell them why, with --why" in result.stderr
    assert [each["outcome"] for each in desk.trail()] == ["intent", "refused"]
    assert desk.clock.now - start == 2  # It read one batch of the fifty, and released it.
    assert not queue.held
    assert json.loads(run(f"dlq {command} --dry-run --json").stdout)["count"] == 500


@pytest.mark.parametrize(
    ("count", "share"), [(3, "0.6%"), (4, "0.8%"), (5, "1%"), (499, "99%"), (500, "100%")]
)
def test_a_plans_share_is_never_rounded_to_none_or_all(desk, count, share):
    desk.use_letters(event(f"ord_{int(n < count)}") for n in range(500))

    plan = desk.finish(OPERATOR, "plan", action="redrive", records=["ord_1"])

    assert plan["risks"][0] == f"It touches {count} of 500 dead letters ({share})."
