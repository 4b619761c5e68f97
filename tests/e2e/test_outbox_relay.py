"""The schema, the helper and the relay, on the Spanner emulator and moto."""

import json
import re
import time
from dataclasses import asdict
from datetime import timedelta
from types import SimpleNamespace

import boto3
import pytest
from google.api_core.exceptions import Aborted
from google.cloud.spanner_v1.transaction import Transaction

import rig
from dagbell import Publisher
from dagbell.contract.metrics import OutboxMetric
from dagbell.contract.shared_settings import RelaySettings, Route
from dagbell.core.errors import SpannerError
from dagbell.outbox import enqueue, handler
from dagbell.outbox.leases import Settlement
from dagbell.outbox.relay import Relay, idle_pause
from dagbell.outbox.sql import SHARDS, statement
from dagbell.reading.rules import ReadingRules
from tests.support.outbox import Outbox, claim_all

ROUTES = {
    "orders": Route(queue="orders", rules=ReadingRules()),
    "changes": Route(queue="orders", rules=ReadingRules(id_path="after.id", match="op == 'c'")),
}


@pytest.fixture
def sqs(mocked_aws):
    client = boto3.client("sqs")
    client.create_queue(QueueName="orders")
    return client


def relay_of(leases, sqs):
    return Relay(leases, ROUTES, lambda queue: Publisher(queue, client=sqs), lambda *_: None)


def work_off(outbox, sqs):
    return relay_of(outbox.leases(), sqs).work_off(lambda: False)


def sent(sqs):
    messages = sqs.receive_message(QueueUrl="orders", MaxNumberOfMessages=10).get("Messages", [])
    return sorted((json.loads(each["Body"]) for each in messages), key=str)


def the_lease(leases):
    (lease,) = claim_all(leases)
    return lease


def test_only_a_committed_event_is_sent_and_a_delayed_one_waits(outbox, sqs):
    def roll_back(transaction):
        enqueue(transaction, "orders", "never")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        outbox.database.run_in_transaction(roll_back)
    outbox.database.run_in_transaction(
        lambda each: enqueue(each, "orders", ["a", 1], event_id="it's --")
    )
    outbox.database.run_in_transaction(
        lambda each: enqueue(each, "orders", "later", delay=timedelta(hours=1))
    )

    assert work_off(outbox, sqs) == {"done": 1}
    assert sent(sqs) == [{"record_ids": ["a", "1"], "event_id": "it's --"}]
    assert outbox.leases().health().backlog == 0


def test_only_ids_are_sent_and_bad_rows_die_alone(outbox, sqs):
    outbox.insert(
        "plain", payload={"record_id": 2**63 - 1, "email": "ann@example.com", "event_id": "x"}
    )
    outbox.insert(
        "change", workflow="changes", payload={"op": "c", "after": {"id": 7, "name": "Ann"}}
    )
    outbox.insert("skipped", workflow="changes", payload={"op": "d", "after": {"id": 8}})
    outbox.insert("empty", payload={})
    outbox.insert("private", payload={"record_id": "ann@example.com"})
    outbox.insert("huge", payload={"record_id": "a", "note": "x" * 1_000_000})
    outbox.insert("lost", workflow="nowhere")

    work_off(outbox, sqs)

    assert sent(sqs) == [
        {"record_ids": ["7"], "event_id": "change"},
        {"record_ids": ["9223372036854775807"], "event_id": "plain"},
    ]
    assert outbox.states() == {
        "plain": ("done", None),
        "change": ("done", None),
        "skipped": ("done", "no_match"),
        "empty": ("dead", "no_id"),
        "private": ("dead", "personal_data"),
        "huge": ("dead", "too_large"),
        "lost": ("dead", "unknown_workflow"),
    }


def test_an_sqs_outage_only_delays(outbox, sqs):
    outbox.insert("a")
    sqs.delete_queue(QueueUrl="orders")
    assert work_off(outbox, sqs) == {"pending": 1}
    assert outbox.leases().health().backlog == 1

    sqs.create_queue(QueueName="orders")
    outbox.let_time_pass()
    assert work_off(outbox, sqs) == {"done": 1}


def test_one_broken_queue_holds_up_no_other(outbox, sqs, monkeypatch):
    monkeypatch.setattr("dagbell.outbox.leases.ROWS_PER_CLAIM", 1)
    monkeypatch.setitem(ROUTES, "broken", Route(queue="missing", rules=ReadingRules()))
    outbox.insert(*map(str, range(40)), workflow="broken")
    outbox.insert("healthy")

    assert work_off(outbox, sqs) == {"pending": 40, "done": 1}


def test_an_outage_of_spanner_is_an_error_and_not_a_hang(monkeypatch):
    with rig.running_spanner() as own:
        monkeypatch.setenv("GOOGLE_CLOUD_SPANNER_MULTIPLEXED_SESSIONS", "true")  # As in production.
        leases = Outbox(own.create_outbox()).leases()
        leases.now()
        own.stop()
        with pytest.raises(SpannerError, match="RetryError"):
            leases.now()
        monkeypatch.undo()


def test_a_lapsed_lease_returns_its_rows_and_its_stale_owner_changes_nothing(outbox):
    outbox.insert("a")
    stale, fresh = outbox.leases(), outbox.leases()
    first = the_lease(stale)
    assert (claim_all(fresh), fresh.claim(first.shard, fresh.now()).rows) == ([], [])

    outbox.let_time_pass()
    dead = dict.fromkeys(first.rows, Settlement("dead", "no_id"))
    second = the_lease(fresh)
    assert stale.settle(first, dead) == 0
    assert fresh.settle(second, dict.fromkeys(second.rows, Settlement("done"))) == 1
    assert outbox.states() == {"a": ("done", None)}


def test_a_relay_that_dies_between_send_and_done_sends_the_same_event_again(outbox, sqs):
    outbox.insert("a")
    dying = SimpleNamespace(settle=lambda *_: 0)
    relay_of(dying, sqs).relay(the_lease(outbox.leases()))
    outbox.let_time_pass()

    work_off(outbox, sqs)

    assert sent(sqs) == [{"record_ids": ["a"], "event_id": "a"}] * 2


def test_an_aborted_claim_or_settlement_is_tried_again(outbox, sqs, monkeypatch):
    outbox.insert("a")
    commit, aborts = Transaction.commit, iter([True, False, True])

    def abort_each_first_try(transaction, **options):
        if next(aborts, False):
            transaction.rollback()
            raise Aborted("Aborted", errors=[SimpleNamespace(trailing_metadata=list)])
        return commit(transaction, **options)

    monkeypatch.setattr(Transaction, "commit", abort_each_first_try)
    monkeypatch.setattr("google.cloud.spanner_v1._helpers._get_retry_delay", lambda *_, **__: 0)

    assert work_off(outbox, sqs) == {"done": 1}
    assert (len(sent(sqs)), outbox.query("SELECT Attempts FROM DagbellOutbox")) == (1, [[1]])


def test_the_relays_own_clock_has_no_effect(outbox, monkeypatch):
    outbox.insert("a")
    the_lease(outbox.leases(seconds=30))
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3600)

    assert claim_all(outbox.leases()) == []


def test_polling_slows_on_an_idle_table():
    assert [idle_pause(n) for n in (0, 1, 2, 5, 10**6)] == [0.2, 0.4, 0.8, 5, 5]


def test_keys_start_with_the_shard_and_finished_rows_leave_the_index(outbox, sqs):
    outbox.insert("a")
    work_off(outbox, sqs)

    assert re.findall(r"(?:PRIMARY KEY|ON `T`) \((\w+)", statement("schema", "T")) == [
        "Shard",
        "Shard",
    ]
    assert outbox.query("SELECT DueAt IS NULL, DoneAt IS NOT NULL FROM DagbellOutbox") == [
        [True, True]
    ]
    assert "NULL_FILTERED INDEX TOpen ON `T` (Shard, Status, DueAt)" in statement("schema", "T")


def test_sequential_event_ids_fall_evenly_on_the_shards(outbox):
    (shard,) = re.findall(r"AS \((MOD.+)\) STORED", statement("schema", "T"))

    counts = outbox.query(
        f"SELECT COUNT(*) FROM (SELECT CONCAT('order-', CAST(n AS STRING)) AS EventId "
        f"FROM UNNEST(GENERATE_ARRAY(1, 10000)) AS n) GROUP BY {shard}"
    )

    assert len(counts) == SHARDS
    assert max(counts)[0] <= 1.2 * 10_000 / SHARDS


def test_the_function_works_off_reports_and_logs_no_payload(
    outbox, sqs, monkeypatch, capfd, caplog
):
    outbox.insert("a", "b")
    outbox.insert("ann@example.com", workflow="Ann", payload={"email": "ann@example.com"})
    settings = RelaySettings(name="acme", location=outbox.location, lease_seconds=60, routes=ROUTES)
    monkeypatch.setenv("DAGBELL_SETTINGS", json.dumps(asdict(settings)))

    result = handler.handler({}, SimpleNamespace(get_remaining_time_in_millis=lambda: 120_000))

    output = capfd.readouterr().out
    metrics = json.loads(output.splitlines()[-1])
    assert result == {"done": 2, "dead": 1}
    assert [metrics[each] for each in OutboxMetric] == [[2], [0], [0], [1]]
    assert metrics["_aws"]["CloudWatchMetrics"][0]["Dimensions"] == [["Name"]]
    logged = output + str([vars(record) for record in caplog.records])
    assert "unknown_workflow" in logged
    assert not re.search("ann@|'Ann|\"Ann", logged)
