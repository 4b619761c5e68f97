"""The largest batches cost bounded memory and log space, and still lose nothing."""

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
