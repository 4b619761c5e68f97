"""Packing through the whole function. test_packing_races.py has the interleavings."""

import boto3
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from fakes.server import Response
from tests.support.harness import creating_runs, reason_of

LEAST = [("can_edit", "DAG:strict_orders"), ("can_create", "DAG Run:strict_orders")]


def test_events_share_runs_up_to_the_limit(make_trigger):
    trigger = make_trigger(pack=True, max_ids_per_run=3)
    repeat = {"record_ids": ["a", "b"], "event_id": "e1"}
    bodies = [repeat, "c", repeat, "{", "a", {"record_ids": list("wxyz")}]

    assert trigger.invoke(*map(trigger.message, bodies)) == []
    assert trigger.runs() == [["a", "b", "c"], ["a"], ["w", "x", "y"], ["z"]]
    assert [trigger.total(each) for each in ("Started", "RecordIds", "Duplicates")] == [4, 8, 1]


def test_a_pack_larger_than_a_transaction_is_one_run(make_trigger):
    trigger = make_trigger(pack=True)

    trigger.invoke(trigger.message([{"record_id": n} for n in range(101)]))

    assert trigger.runs() == [[str(n) for n in range(101)]]


def test_regrouped_messages_keep_their_pack_after_a_lost_reply(make_trigger):
    trigger = make_trigger(pack=True)
    a, b, c = map(trigger.message, "abc")
    trigger.airflow.lose_reply = lambda request: request.target.endswith("/dagRuns")
    assert trigger.invoke(a, b) == [a, b]

    trigger.airflow.lose_reply = lambda _: False
    assert trigger.invoke(c, b) == trigger.invoke(a) == []
    assert trigger.runs() == [["a", "b"], ["c"]]


def test_a_delivered_pack_is_remembered_after_airflow_forgets_its_run(make_trigger):
    trigger = make_trigger(pack=True)
    message = trigger.message("a")
    trigger.invoke(message)
    trigger.airflow.dags["process_orders"].runs.clear()

    assert (trigger.invoke(message), trigger.runs()) == ([], [])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("may_read", [True, False])
def test_a_refused_id_leaves_its_pack_alone_and_runs_once_when_it_is_allowed(
    make_trigger, version, may_read
):
    trigger = make_trigger(version, pack=True, dag_id="strict_orders")
    if not may_read:
        trigger.airflow.create_user("admin", "admin", LEAST)
    messages = [trigger.message(each) for each in ("ord_1", "ord_2", "inv_1", "ord_3", "ord_4")]

    assert trigger.invoke(*messages) == []
    (letter,) = trigger.dead_letters()
    assert (letter["Body"], reason_of(letter)[:14]) == ("inv_1", "params_refused")

    trigger.airflow.dags["strict_orders"].id_pattern = ".*"
    assert trigger.invoke(*messages) == []
    assert trigger.runs() == [["ord_1", "ord_2"], ["ord_3", "ord_4"], ["inv_1"]]


@pytest.mark.parametrize(("may_read", "waiting"), [(True, 0), (False, 2)])
def test_a_pack_whose_run_may_exist_is_never_split(make_trigger, may_read, waiting):
    trigger = make_trigger(pack=True, dag_id="strict_orders")
    if not may_read:
        trigger.airflow.create_user("admin", "admin", LEAST)
    messages = [trigger.message("ord_1"), trigger.message("ord_2")]
    trigger.airflow.lose_reply = lambda request: request.target.endswith("/dagRuns")
    trigger.invoke(*messages)

    trigger.airflow.lose_reply = lambda _: False
    trigger.airflow.dags["strict_orders"].id_pattern = "ord_1"
    assert len(trigger.invoke(*messages)) == waiting
    assert trigger.runs() == [["ord_1", "ord_2"]]


def test_the_longest_ids_overflow_no_item(make_trigger):
    trigger = make_trigger(pack=True)
    ids = [f"s3://bucket/{n:é<500}" for n in range(300)]

    assert (
        trigger.invoke(
            *(trigger.message({"record_ids": part}) for part in (ids[:80], ids[80:160], ids[160:]))
        )
        == []
    )
    assert [each for run in trigger.runs() for each in run] == ids


@pytest.mark.parametrize("operation", ["BatchGetItem", "BatchExecuteStatement", "PutItem"])
@pytest.mark.parametrize(
    "error",
    [
        ClientError({"Error": {"Code": "ThrottlingException"}}, "any"),
        EndpointConnectionError(endpoint_url=""),
    ],
    ids=["throttled", "unreachable"],
)
def test_a_failing_ledger_defers(make_trigger, operation, error):
    trigger, errors = make_trigger(pack=True), [error] * 5  # More than are waited out.

    def fail(**_):
        if errors:
            raise errors.pop()

    trigger.on_aws(f"before-call.dynamodb.{operation}", fail)
    trigger.function = trigger.another_function()
    message = trigger.redriven(trigger.message("a"))  # A new message's claim would not be read.

    assert trigger.invoke(message) == [message]
    assert (trigger.reasons(), trigger.runs()) == (["ledger_unavailable"], [])
    errors.clear()
    trigger.clock.now += 30
    assert (trigger.invoke(message), trigger.runs()) == ([], [["a"]])


def test_an_outage_writes_nothing_to_the_ledger(make_trigger):
    trigger = make_trigger(pack=True)
    trigger.airflow.interfere = lambda _: Response(503)

    assert len(trigger.invoke(*map(trigger.message, "abc"))) == 3
    assert boto3.client("dynamodb").scan(TableName="ledger")["Items"] == []


def test_a_fifo_group_is_not_packed_past_its_waiting_message(make_trigger):
    trigger = make_trigger(pack=True, fifo=True, max_ids_per_run=1)
    a1, b1, a2 = (trigger.message(each, group=each[0]) for each in ("A1", "B1", "A2"))
    trigger.airflow.interfere = creating_runs(Response(500), of="A1")

    assert trigger.invoke(a1, b1, a2) == [a1, a2]
    assert trigger.runs() == [["B1"]]


def test_redriving_one_refused_event_does_not_run_another(make_trigger):
    trigger = make_trigger(pack=True, fifo=True, dag_id="strict_orders")
    first, second = (trigger.message(each, group=each) for each in ("inv_1", "inv_2"))
    trigger.invoke(first, second)
    trigger.airflow.dags["strict_orders"].id_pattern = ".*"

    assert (trigger.invoke(second), trigger.runs()) == ([], [["inv_2"]])


def test_only_a_repeats_claim_is_read(make_trigger):
    trigger, calls = make_trigger(pack=True), []
    trigger.on_aws("before-call.dynamodb", lambda model, **_: calls.append(model.name))
    trigger.function = trigger.another_function()

    def ledger_calls(*record_ids):
        calls.clear()
        events = [{"record_id": each, "event_id": each} for each in record_ids]
        assert trigger.invoke(*map(trigger.message, events)) == []
        return [name for name in calls if name not in {"GetItem", "PutItem"}]

    assert ledger_calls("a", "b") == ["BatchExecuteStatement"]
    assert ledger_calls("b", "c") == ["BatchExecuteStatement", "BatchGetItem", "BatchGetItem"]
    assert ledger_calls("d") == ["BatchExecuteStatement"]
    assert trigger.runs() == [["a", "b"], ["c"], ["d"]]
    assert [line["record_ids"] for line in trigger.logs("duplicate")] == [["b"]]


def test_the_events_of_a_pack_share_a_log_line_that_fits_cloudwatch(make_trigger):
    trigger = make_trigger(pack=True)
    events = [[f"{event}-{each}-{'x' * 200}" for each in range(10)] for event in range(95)]

    trigger.invoke(trigger.message([{"record_ids": e, "event_id": e[0][:9]} for e in events]))

    assert len(trigger.whole_lines("started")) == 2
    assert max(map(len, trigger.output().splitlines())) < 256_000
    assert [line["record_ids"] for line in trigger.logs("started")] == events
