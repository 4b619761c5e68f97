"""The largest batches cost bounded memory and log space, and still lose nothing."""

from itertools import pairwise

import pytest

from fakes.server import Response
from tests.support.harness import creating_runs


@pytest.mark.parametrize(
    "large",
    [{"record_ids": [1] * 200_000}, [{}] * 20_000],
    ids=["many IDs", "many events"],
)
def test_messages_behind_a_very_large_one_wait_and_do_not_expire(make_trigger, large):
    trigger = make_trigger(max_ids_per_run=10_000)
    first, second = trigger.message(large), trigger.message("ord_2")
    trigger.clock.now += 100 * 3600

    assert trigger.invoke(first, second) == [second]
    assert trigger.reasons() == ["out_of_time"]
    assert trigger.invoke(second) == []
    assert trigger.runs()[-1] == ["ord_2"]


def test_an_event_whose_many_runs_all_wait_is_logged_once(make_trigger):
    trigger = make_trigger(pack=True, max_ids_per_run=2)
    trigger.airflow.interfere = creating_runs(Response(503))
    record_ids = [f"ord_{n}" for n in range(10)]

    trigger.invoke(trigger.message({"record_ids": record_ids}))

    assert [line["record_ids"] for line in trigger.logs("deferred")] == [record_ids]


def test_a_list_of_events_that_all_fail_alike_is_logged_once(trigger):
    trigger.invoke(trigger.message([{}] * 50))

    assert trigger.reasons("rejected") == ["no_id"]


def test_a_deferral_is_logged_once_for_a_batch_and_a_reason(trigger):
    trigger.airflow.interfere = creating_runs(Response(503))

    trigger.invoke(*(trigger.message(f"ord_{n}") for n in range(10)))

    (line,) = trigger.whole_lines("deferred")
    assert line["count"] == 10
    assert [each["record_ids"] for each in line["waiting"]] == [[f"ord_{n}"] for n in range(10)]


@pytest.mark.parametrize("own_ids", [False, True], ids=["listed", "with event IDs"])
def test_a_message_of_50000_events_gives_a_bounded_log(trigger, own_ids):
    trigger.airflow.interfere = creating_runs(Response(503))
    events = [{"record_id": n} | ({"event_id": n} if own_ids else {}) for n in range(50_000)]
    message = trigger.message(events)

    sizes = [0]
    for hours in (0, 1, 96):
        trigger.clock.now += hours * 3600
        trigger.invoke(message)
        sizes.append(len(trigger.output()))

    first, repeat, expiry = (after - before for before, after in pairwise(sizes))
    assert first < 1_100_000
    assert repeat < 5000
    assert expiry < 1_000_000
    assert max(map(len, trigger.output().splitlines())) < 256_000
