"""The outbox with very large rows, and with a Spanner that stops answering."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from enum import Enum, StrEnum

import pytest

import rig
from dagbell import ConfigError
from dagbell.contract.shared_settings import Route
from dagbell.core.errors import SpannerError
from dagbell.outbox import enqueue
from dagbell.outbox.database import Database
from dagbell.outbox.leases import Leases
from dagbell.outbox.relay import Relay
from dagbell.outbox.sql import MAX_PAYLOAD_BYTES, SHARDS
from dagbell.reading.rules import ReadingRules
from tests.support.outbox import claim_all


class Sent(list):
    def publish_many(self, events):
        self.extend(event_id for _, event_id in events)


def relay_of(leases, sent):
    routes = {"orders": Route(queue="orders", rules=ReadingRules())}
    return Relay(leases, routes, lambda _: sent, lambda *_: None)


def insert_into_one_shard(outbox, count, size):
    found = outbox.query(
        "SELECT e FROM (SELECT CONCAT('e', CAST(n AS STRING)) AS e "
        "FROM UNNEST(GENERATE_ARRAY(1, 4000)) AS n) "
        f"WHERE MOD(FARM_FINGERPRINT(e), {SHARDS}) = 0 LIMIT {count}"
    )
    for (event_id,) in found:
        outbox.insert(event_id, payload={"record_id": "$ID", "note": "x" * size})
    return sorted(event_id for (event_id,) in found)


def test_a_hundred_of_the_largest_rows_are_read_once_each_and_a_megabyte_at_a_time(outbox):
    event_ids, sent, sizes = insert_into_one_shard(outbox, 100, 960_000), Sent(), []

    class Measured(Database):
        def write_returning(self, name, **values):
            rows = super().write_returning(name, **values)
            sizes.append(len(json.dumps(rows)))
            return rows

    leases = Leases(Measured(outbox.location, federated=False), 60)

    assert relay_of(leases, sent).work_off(lambda: False) == {"done": 100}
    assert sorted(sent) == event_ids
    assert (max(sizes) < MAX_PAYLOAD_BYTES, len(sizes)) == (True, 101)


def test_a_relay_that_must_stop_hands_back_the_large_rows_that_it_has_not_reached(outbox):
    event_ids, sent = insert_into_one_shard(outbox, 5, 400_000), Sent()
    relay = relay_of(outbox.leases(), sent)

    assert relay.work_off(lambda: bool(sent)) == {"done": 2}
    assert relay.work_off(lambda: False) == {"done": 3}
    assert sorted(sent) == event_ids


def test_large_rows_that_another_relay_has_taken_over_are_not_sent_twice(outbox):
    event_ids, sent = insert_into_one_shard(outbox, 3, 600_000), Sent()
    (stale,) = claim_all(outbox.leases())
    outbox.let_time_pass()
    (fresh,) = claim_all(outbox.leases())
    relay = relay_of(outbox.leases(), sent)

    assert (relay.relay(stale), relay.relay(fresh)) == (Counter(), {"done": 3})
    assert sorted(sent) == event_ids


def test_enqueue_takes_enums_uuids_and_integers(outbox):
    name, old_style = StrEnum("Name", ["orders"]).orders, Enum("Old", {"A": "a"}, type=str).A
    values = {name: "orders", old_style: "a", uuid.UUID(int=1): str(uuid.UUID(int=1)), 7: "7"}

    for value in values:
        outbox.database.run_in_transaction(enqueue, value, value, event_id=value)

    rows = outbox.query(
        "SELECT Workflow, EventId, JSON_VALUE(Payload.record_ids[0]) FROM DagbellOutbox"
    )
    assert sorted(rows) == sorted([text] * 3 for text in values.values())


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        ({"workflow": None}, "The workflow must be .* NoneType"),
        ({"event_id": b"e1"}, "The event ID must be .* bytes"),
        ({"event_id": "e" * 257}, "1 to 256 characters"),
        ({"record_ids": 1.5}, "Each record ID must be .* float"),
        ({"delay": 60}, "must be a timedelta"),
        ({"table": None}, "The table's name"),
    ],
)
def test_enqueue_names_a_wrong_argument_before_it_touches_the_transaction(wrong, problem):
    with pytest.raises(ConfigError, match=problem):
        enqueue(None, **{"workflow": "orders", "record_ids": "a"} | wrong)


@contextmanager
def stalling_proxy(address, at):
    """Gives its address, and an event that it sets when a request first holds the bytes `at`.

    That connection then stays open and passes nothing on. Later connections work.
    """
    host, _, port = address.partition(":")
    stalled, sockets = threading.Event(), [socket.create_server(("127.0.0.1", 0))]

    def pump(source, sink, watches):
        with suppress(OSError):
            while data := source.recv(65_536):
                if watches and at in data and not stalled.is_set():
                    stalled.set()
                    return
                sink.sendall(data)

    def serve():
        with suppress(OSError):
            while True:
                pair = [sockets[0].accept()[0], socket.create_connection((host, int(port)))]
                sockets.extend(pair)
                for args in ((*pair, True), (*reversed(pair), False)):
                    threading.Thread(target=pump, args=args, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield f"127.0.0.1:{sockets[0].getsockname()[1]}", stalled
    finally:
        for each in sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)


def count_open(database):
    with suppress(SpannerError):  # On a busy machine, a healthy call can miss a short deadline.
        return database.read("count_open", workflow="*")


@pytest.mark.parametrize("call", [b"CreateSession", b"ExecuteStreamingSql", b"Spanner/Commit"])
def test_a_call_that_hangs_ends_at_the_deadline_and_a_later_one_works(outbox, monkeypatch, call):
    with stalling_proxy(os.environ["SPANNER_EMULATOR_HOST"], call) as (address, stalled):
        monkeypatch.setenv("SPANNER_EMULATOR_HOST", address)
        database = Database(outbox.location, federated=False, timeout_seconds=8)
        with pytest.raises(SpannerError, match="no answer in 8 seconds"):
            database.write_returning("claim", shard=0, event_ids=["a"], lease="ours", seconds=5)

        assert stalled.is_set()
        assert rig.wait_until(lambda: count_open(database), what="a call to work") == [[0]]


def test_the_relay_process_obeys_sigterm_during_a_commit_that_hangs(outbox, tmp_path):
    outbox.insert("a")
    config = tmp_path / "dagbell.toml"
    config.write_text(
        'name = "acme"\n[workflows.orders]\nmode = "sensor"\n'
        'readers = ["arn:aws:iam::123456789012:role/Worker"]\n'
        f'[spanner]\ndatabase = "{outbox.location.database}"\n'
    )
    command = [sys.executable, "-m", "dagbell_cli", "outbox", "relay", "--config", config]
    with (
        stalling_proxy(os.environ["SPANNER_EMULATOR_HOST"], b"Spanner/Commit") as (
            address,
            stalled,
        ),
        subprocess.Popen(
            command, env=os.environ | {"SPANNER_EMULATOR_HOST": address}, stdout=subprocess.PIPE
        ) as relay,
    ):
        try:
            rig.wait_until(stalled.is_set, what="the relay's commit")
            relay.send_signal(signal.SIGTERM)
            output, _ = relay.communicate(timeout=60)
        finally:
            relay.kill()

    assert relay.returncode == 0
    assert b"no answer in 20 seconds" in output
