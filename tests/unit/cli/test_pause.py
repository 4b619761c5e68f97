"""`dagbell pause` and `resume`, and the function's own guard."""

import re

import pytest

from tests.support.on_call import failing

WHY = "Ann's upgrade (2 → 3), 100% = ~1h; für später"


def tags(on_call):
    url = on_call.trigger.settings.dead_letter_queue_url
    return on_call.trigger.sqs.list_queue_tags(QueueUrl=url)["Tags"]


def test_every_mapping_of_its_own_stops_and_starts(on_call):
    on_call.mappings |= {"acme-orders-wake-ups": "Enabled", "theirs": "Enabled"}

    assert on_call("pause", "--all", "--why", WHY, "--yes").exit_code == 0
    assert list(on_call.mappings.values()) == ["Disabled", "Disabled", "Enabled"]
    assert WHY in on_call("status").stdout
    assert WHY in on_call("doctor").stdout
    assert all(re.fullmatch(r"[\w .:/=+@-]{1,256}", each) for each in tags(on_call).values())

    assert on_call("resume", "orders", "--why", "Done", "--yes").exit_code == 0
    assert set(on_call.mappings.values()) == {"Enabled"}
    assert on_call.json("status")["workflows"][0]["paused"] is None


@pytest.mark.parametrize("others", [46, 47, 48, 49])
def test_a_queue_with_the_most_tags_that_a_file_may_give_can_be_paused(make_on_call, others):
    """That is 45, and dagbell's own three or four."""
    on_call = make_on_call(tags={f"t{n}": "v" for n in range(others - 2)})
    counts = []

    def count(client, operation, fields):
        if operation == "TagQueue":
            counts.append(len(tags(on_call) | fields["Tags"]))

    on_call.before_call = count
    for why in (WHY, f"→ {WHY}"):
        on_call("pause", "orders", "--why", why, "--yes")
        assert f"by user/moto: {why}" in on_call("status").stdout
        on_call("resume", "orders", "--why", "Done", "--yes")
        assert on_call.json("status")["workflows"][0]["paused"] is None

    assert len(counts) == 4
    assert max(counts) <= 50


def test_a_function_that_is_polled_anyway_holds_messages_beyond_retry_hours(on_call):
    on_call.receive("ord_1")
    on_call("pause", "orders", "--yes")
    on_call.clock.sleep(30)
    (held,) = on_call.receive("ord_2")
    on_call.clock.sleep(100 * 3600)

    assert on_call.trigger.invoke(held, function=on_call.trigger.another_function()) == [held]
    assert (on_call.trigger.reasons(), on_call.trigger.ran()) == (["paused"] * 2, ["ord_1"])

    on_call("resume", "orders", "--yes")
    assert (on_call.trigger.invoke(held), on_call.trigger.ran()) == ([], ["ord_1", "ord_2"])


def test_the_tag_that_holds_a_workflow_never_changes(on_call):
    url = on_call.trigger.settings.dead_letter_queue_url
    on_call.trigger.sqs.tag_queue(QueueUrl=url, Tags={"dagbell:paused": "2026-01-01"})

    assert on_call.receive("ord_1")
    assert "paused since 2026-01-01" in on_call("status").stdout


@pytest.mark.parametrize("is_paused", [False, True])
def test_while_sqs_does_not_answer_the_last_answer_stands(on_call, is_paused):
    on_call("pause" if is_paused else "resume", "orders", "--yes")
    on_call.receive("ord_1")
    on_call.clock.sleep(60)
    on_call.before_call = failing("ListQueueTags", "InternalError")

    assert bool(on_call.receive("ord_2")) is is_paused
    assert on_call.trigger.whole_lines("pause_unknown")


def test_a_busy_workflow_that_nobody_pauses_looks_twice_a_minute(on_call):
    calls = []
    on_call.before_call = lambda _, operation, __: calls.append(operation)
    for number in range(20):
        on_call.receive(f"ord_{number}")
        on_call.clock.sleep(3)

    assert calls.count("ListQueueTags") == 2


def test_pausing_again_keeps_the_reason_and_stops_the_polling(on_call):
    on_call("pause", "orders", "--why", "Upgrade", "--yes")
    on_call.mappings["acme-orders"] = "Enabled"

    on_call("pause", "orders", "--yes")

    assert on_call.mappings == {"acme-orders": "Disabled"}
    assert tags(on_call)["dagbell:paused-why"] == "Upgrade"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["orders", "--dry-run"], 0),
        (["orders"], 2),
        (["--yes"], 2),
        (["orders", "--all", "--yes"], 2),
        (["orders", "--yes", "--why", "x" * 257], 2),
    ],
)
def test_nothing_is_paused_when_trying_or_refusing(on_call, arguments, code):
    assert on_call("pause", *arguments).exit_code == code
    assert (on_call.mappings["acme-orders"], "dagbell:paused" in tags(on_call)) == (
        "Enabled",
        False,
    )


def test_a_sensor_is_paused_in_airflow(make_on_call):
    on_call = make_on_call(tags={"dagbell:mode": "sensor"})

    assert "its DAG in Airflow" in on_call("pause", "orders", "--yes").stderr
