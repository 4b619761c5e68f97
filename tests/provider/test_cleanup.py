"""scan, scrub and access on an Airflow in which the stock SqsSensor has run."""

import json

import pytest

import rig
from tests.support.dag_runs import start, wait_for_states

STORED = "stock-planted@example.com"


@pytest.fixture
def command(cleanup, airflow):
    def run(*arguments):
        result = cleanup(airflow, *arguments)
        assert STORED not in result.stdout + result.stderr
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout)

    return run


def test_scan_finds_what_the_stock_sensor_left_and_scrub_removes_it(command, airflow, payments):
    payments.queue.send(json.dumps({"record_id": "ord_1", "email": STORED}))
    run_id = start(airflow, "stock", card="4111111111111111")
    wait_for_states(airflow, run_id, "success")
    rig.wait_until(lambda: airflow.runs("stock")[0]["state"] == "success", what="the run to end")

    code, found = command("scan", "--fail-on-findings")
    assert (code, found["unread"]) == (1, {})
    assert [
        (each["place"], each["dag_id"], each["kind"])
        for each in found["findings"]
        if each["dag_id"] not in {"", "printing"}
    ] == [
        ("XCom", "stock", "e-mail address"),
        ("audit log", "stock", "card number"),
        ("run conf", "stock", "card number"),
    ]
    assert "SqsSensor" in [each["kind"] for each in found["poking_sensors"]]

    def set_run(state):
        airflow.query(f"UPDATE dag_run SET state = '{state}' WHERE run_id = '{run_id}' RETURNING 1")

    assert command("scrub", "--older-than", "1d", "--yes")[1]["plan"] == []
    airflow.set_paused("stock", True)  # Or the scheduler would end the run again.
    set_run("queued")
    assert command("scrub", "--older-than", "1s", "--yes")[1]["kept"] == {
        "their run is still going": 1
    }
    set_run("success")
    assert command("scrub", "--older-than", "1s", "--dry-run")[1]["deleted"] == 0
    assert command("scrub", "--older-than", "1s", "--yes")[1]["deleted"] == 1
    assert "XCom" not in [each["place"] for each in command("scan")[1]["findings"]]


@pytest.mark.slow
def test_access_lists_users_and_logins_with_inherited_rights(command, airflow):
    airflow.create_user("analyst", "password", [("can_read", "XComs")])
    airflow.create_user("outsider", "password", [("can_read", "Pools")])
    airflow.query(
        "CREATE ROLE reporting; GRANT SELECT ON xcom TO reporting; CREATE ROLE dashboards LOGIN "
        "IN ROLE reporting; CREATE ROLE monitor LOGIN; SELECT 1"
    )

    _, report = command("access", "--database-url", airflow.database_url)

    assert {each["name"]: len(each["reads"]) for each in report["users"]} == {
        "admin": 4,
        "analyst": 1,
    }
    assert {each["name"]: each["through"] for each in report["database_logins"]} == {
        "dashboards": ["reporting"],
        "postgres": ["superuser"],
    }
