"""A window takes its events before their claims are written. These tests fail that second write."""

import json

import pytest

from dagbell.trigger.common.telemetry import Telemetry
from tests.support.gathering import finish, send_list

HOUR = 3600


def send_the_same_event(world):
    world.queue.send(json.dumps({"record_id": "ord_a_1", "event_id": "the same"}))
    world.until(lambda: not world.queue.messages)


@pytest.mark.parametrize("others", [0, 2])
@pytest.mark.parametrize("has_ended", [False, True])
def test_an_event_whose_claim_was_never_written_is_still_known(scene, has_ended, others):
    world = scene(key="{key}", max_wait_seconds=600)
    world.dynamodb.throttles_write = lambda key: key.startswith("claim#")
    send_the_same_event(world)
    if has_ended:
        finish(world)
    world.dynamodb.throttles_write = lambda _: False
    for number in range(others):
        world.deliver(f"ord_a_other{number}")
    finish(world)

    send_the_same_event(world)
    finish(world)

    ran = [each for run in world.ran() for each in run]
    assert ran == ["ord_a_1", *(f"ord_a_other{number}" for number in range(others))]


def test_a_claim_that_cannot_be_written_holds_up_only_its_keys_next_window(scene):
    world, stuck = scene(key="{key}", max_wait_seconds=60), set()
    world.dynamodb.throttles_write = lambda key: key.startswith("claim#") and not stuck.add(key)
    world.deliver("ord_hot_1")
    finish(world)
    world.dynamodb.throttles_write = stuck.__contains__
    send_list(world, ["ord_hot_2", *(f"ord_{number}_1" for number in range(200))])

    world.until(lambda: len(world.ran()) == 201, within=600)

    assert world.log.reasons["ledger_unavailable"]
    stuck.clear()
    finish(world)
    assert world.ran()[-1] == ["ord_hot_2"]


def test_a_join_completes_while_no_claim_can_be_written(scene, monkeypatch):
    world, warnings = (
        scene(key="{key}", until=["ord_{key}_a", "ord_{key}_b"], max_wait_seconds=300),
        [],
    )
    monkeypatch.setattr(Telemetry, "warn", lambda _, what, *__, **___: warnings.append(what))
    world.dynamodb.throttles_write = lambda key: key.startswith("claim#")

    world.deliver("ord_k_a")
    world.deliver("ord_k_b")
    finish(world)

    assert (world.ran(), warnings) == ([["ord_k_a", "ord_k_b"]], ["not_claimed"] * 2)


def test_a_window_carries_only_so_many_chunks_without_claims(scene):
    world = scene(max_wait_seconds=HOUR)
    world.dynamodb.throttles_write = lambda key: key.startswith("claim#")
    record_ids = [f"ord_a_{number}" for number in range(700)]
    send_list(world, record_ids)
    world.until(lambda: world.log.reasons["ledger_unavailable"])

    assert len(world.listed()["windows"][0]["record_ids"]) == 400
    world.dynamodb.throttles_write = lambda _: False
    finish(world)
    assert sorted(each for run in world.ran() for each in run) == sorted(record_ids)


def test_a_slow_table_does_not_stall_keys_whose_last_additions_were_large(scene):
    world = scene(settings={"timeout_seconds": 20}, key="{key}", max_wait_seconds=5)
    for key in range(33):
        send_list(world, [f"ord_k{key}_{number}" for number in range(100)])
        finish(world)
    world.dynamodb.seconds_a_call = 0.35
    send_list(world, [f"ord_k{key}_new" for key in range(33)])

    world.until(lambda: len(world.ran()) == 66, within=600, step=1)
