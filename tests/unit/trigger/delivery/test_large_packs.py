"""Packs of thousands of events, in the simulation, whose DynamoDB has the real limits."""

import json
import uuid

import pytest
from botocore.exceptions import ConnectionClosedError

from fakes.server import Response
from tests.support.harness import creating_runs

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
@pytest.mark.parametrize(
    ("timeout", "seconds_a_call", "count"), [(20, 0.5, 2500), (60, 0.5, 2500), (20, 1, 500)]
)
def test_a_slow_ledger_gives_smaller_packs_and_loses_nothing(
    workflow, fifo, timeout, seconds_a_call, count
):
    world = workflow(pack=True, max_ids_per_run=10_000, fifo=fifo, timeout_seconds=timeout)
    world.dynamodb.seconds_a_call = seconds_a_call
    events = [{"record_id": each} for each in IDS[:count]]
    world.queue.send(json.dumps(events), "group" if fifo else None)

    world.until(lambda: not world.queue.messages, step=1)

    ran = [each for run in world.ran() for each in run]
    assert (ran if fifo else sorted(ran)) == IDS[:count]
    assert len(world.ran()) > 1


def test_a_batch_from_more_packs_than_can_be_read_in_time_still_starts_runs(workflow):
    world = workflow(pack=True)
    world.airflow.interfere = creating_runs(Response(503))
    for each in IDS[:100]:
        world.send(each)
        world.scheduler.sleep(2)
    world.set_polling(is_on=False)
    world.scheduler.sleep(600)
    world.airflow.interfere, world.dynamodb.seconds_a_call = lambda _: None, 0.5
    receives = world.queue.receives

    world.set_polling(is_on=True)
    world.until(lambda: world.runs, step=1)

    assert world.queue.receives == receives + 100
    world.until(lambda: not world.queue.messages, step=1)
    assert sorted(world.ran()) == [[each] for each in IDS[:100]]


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
