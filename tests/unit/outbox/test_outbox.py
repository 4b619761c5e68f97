"""What the outbox needs no Spanner for."""

import json
import re
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote

import pytest

from dagbell import ConfigError
from dagbell.contract.shared_settings import OutboxLocation
from dagbell.outbox.database import federated_credentials
from dagbell.outbox.sql import statement

PROVIDER = "projects/1/locations/global/workloadIdentityPools/aws-roles/providers/acme"


def test_ddl_uses_the_configured_table(dagbell):
    assert "CREATE TABLE `DagbellOutbox`" in dagbell("outbox", "ddl").stdout

    dagbell("init")
    with Path("dagbell.toml").open("a") as file:
        file.write('[spanner]\ndatabase = "projects/p/instances/i/databases/d"\ntable = "Jobs"\n')
    assert "ROW DELETION POLICY" in dagbell("outbox", "ddl").stdout
    assert "CREATE ROLE JobsProducer;" in dagbell("outbox", "ddl", "--roles").stdout


def test_producers_only_insert_and_readers_see_no_payload():
    grants = {
        role: text
        for text, role in re.findall(
            r"GRANT ([^;]+?)\s+ON TABLE `T` TO ROLE T(\w+)", statement("roles", "T")
        )
    }

    assert grants["Producer"] == "INSERT(EventId, Workflow, Payload, DueAt)"
    assert grants["Reader"].startswith("SELECT(")
    assert "Payload" not in grants["Reader"] + grants["Relay"]


@pytest.mark.parametrize(
    ("role", "name"), [("Relay", "claim"), ("Relay", "settle"), ("Gateway", "release")]
)
def test_each_role_may_update_the_columns_that_its_statements_set(role, name):
    (granted,) = re.findall(
        rf"UPDATE\(([^)]+)\)\s+ON TABLE `T` TO ROLE T{role}", statement("roles", "T")
    )
    assignments = statement(name, "T").partition("WHERE")[0]

    assert set(re.findall(r"(?:SET|,)\s+([A-Z]\w+) =", assignments)) <= set(granted.split(", "))


def test_a_tables_name_cannot_carry_sql():
    with pytest.raises(ConfigError):
        statement("enqueue", "T`; DROP TABLE Orders; --")


def test_the_relay_without_a_spanner_table_says_what_to_set(dagbell):
    dagbell("init")

    result = dagbell("outbox", "relay", "--once")

    assert (result.exit_code, result.stderr) == (
        2,
        "spanner.database: is missing. Set it under [spanner].\n",
    )


def test_federation_trades_the_roles_signature_and_asks_no_metadata_server(monkeypatch):
    monkeypatch.delenv("SPANNER_EMULATOR_HOST", raising=False)
    calls = []

    def google(url, body=None, **_):
        calls.append((url, body))
        return SimpleNamespace(
            status=200, headers={}, data=b'{"access_token": "t", "expires_in": 60}'
        )

    credentials = federated_credentials(
        OutboxLocation(database="d", table="T", workload_identity_provider=PROVIDER)
    )
    credentials.refresh(google)

    (url, body), *_ = calls
    form = parse_qs(body.decode())
    assert (url, credentials.token) == ("https://sts.googleapis.com/v1/token", "t")
    assert form["audience"] == [f"//iam.googleapis.com/{PROVIDER}"]
    assert "GetCallerIdentity" in json.loads(unquote(form["subject_token"][0]))["url"]
    assert all(url.split("/")[2].endswith(".googleapis.com") for url, _ in calls)


def test_the_stored_rows_key_never_changes():
    """Rows that users hold are found by this key and this shard. Never edit these values."""
    schema = statement("schema", "DagbellOutbox")

    assert "AS (MOD(MOD(FARM_FINGERPRINT(EventId), 16) + 16, 16)) STORED" in schema
    assert "PRIMARY KEY (Shard, EventId, Workflow)" in schema
    assert "INDEX DagbellOutboxOpen ON `DagbellOutbox` (Shard, Status, DueAt)" in schema
    assert re.findall(r"(?m)^  ([A-Z][a-z]\w+) ", schema) == [
        "Shard",
        "EventId",
        "Workflow",
        "Payload",
        "Status",
        "Reason",
        "Attempts",
        "DueAt",
        "LeaseOwner",
        "LeaseExpiresAt",
        "CreatedAt",
        "DoneAt",
    ]
