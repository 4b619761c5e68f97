"""Packs of thousands of events, in the simulation, whose DynamoDB has the real limits."""

import json
import uuid

import pytest
from botocore.exceptions import ConnectionClosedError

IDS = [f"ord_{uuid.UUID(int=number).hex}" for number in range(10_000)]


def send_together(world, record_ids):
    for each in record_ids:
        world.queue.send(json.dumps({"record_id": each}))


def test_a_pack_that_overflows_an_item_is_one_run_and_is_read_back_whole(workflow):
    world = workflow(pack=True, max_ids_per_run=10_000)
    world.airflow.lose_reply = lambda request: request.path.endswith("Runs") and world.runs
    send_together(world, IDS)
    world.until(lambda: world.log.reasons, step=1)
    world.airflow.lose_reply = lambda _: False

    world.until(lambda: not world.queue.messages, step=1)

    assert [sorted(each) for each in world.ran()] == [IDS]
    assert world.queue.receives >= 2 * len(IDS)
    assert sum(key.startswith("pack#") for key in world.dynamodb.tables["ledger"].items) == 3


@pytest.mark.parametrize("fifo", [False, True])
@pytest.mark.parametrize("timeout", [20, 60])
def test_a_slow_ledger_gives_smaller_packs_and_loses_nothing(workflow, fifo, timeout):
    world = workflow(pack=True, max_ids_per_run=10_000, fifo=fifo, timeout_seconds=timeout)
    world.dynamodb.seconds_a_call = 0.5
    events = [{"record_id": each} for each in IDS[:2500]]
    world.queue.send(json.dumps(events), "group" if fifo else None)

    world.until(lambda: not world.queue.messages, step=1)

    ran = [each for run in world.ran() for each in run]
    assert (ran if fifo else sorted(ran)) == IDS[:2500]
    assert len(world.ran()) > 1


@pytest.mark.parametrize("place", [0, 25, 100, 149])
def test_a_claim_that_is_always_throttled_holds_up_no_other_event(workflow, place):
    world, keys = workflow(pack=True), {}
    world.dynamodb.throttles_write = lambda key: (
        key.startswith("claim#") and keys.setdefault(key, len(keys)) == place
    )
    send_together(world, IDS[: max(place + 1, 30)])

    world.until(lambda: len(world.queue.messages) == 1, within=120)

    assert sum(map(len, world.ran())) == max(place, 29)


@pytest.mark.parametrize("fifo", [False, True])
def test_a_lost_reply_to_the_claims_delays_nothing(workflow, monkeypatch, fifo):
    world = workflow(pack=True, fifo=fifo)
    insert = world.dynamodb.batch_execute_statement

    def lose_the_reply(**request):
        reply = insert(**request)
        if world.dynamodb.calls["batch_execute_statement"] == 1:
            raise ConnectionClosedError(endpoint_url="memory")
        return reply

    monkeypatch.setattr(world.dynamodb, "batch_execute_statement", lose_the_reply)
    world.queue.send(json.dumps({"record_id": IDS[0]}), "group" if fifo else None)
    world.until(lambda: not world.queue.messages)

    assert (world.ran(), world.queue.receives) == ([IDS[:1]], 1)
