"""The sensors and the `dagbell airflow` commands on the releases that the other tests leave out."""

import json
from pathlib import Path

import pytest

import rig
from rig.tools import NEWEST_AIRFLOW
from tests.provider.tasks import wait_for_tasks
from tests.support.dag_runs import start, wait_for_states

pytestmark = pytest.mark.slow

PLANTED = "version-planted@example.com"


@pytest.fixture
def report(cleanup):
    def run(airflow, *arguments):
        result = cleanup(airflow, *arguments)
        assert result.stdout, result.stderr
        assert "newest tested" not in result.stderr
        return json.loads(result.stdout)

    return run


def check_both_sensors(airflow, stack):
    """Each defers, is woken by a triggerer, and returns nothing but the ID."""
    record_id = f"ord_{airflow.environment}"
    run_id = start(airflow, "both_sensors", ids=record_id)
    with airflow.triggerer():
        wait_for_states(airflow, run_id, "deferred")
        for key in ("payments", "arrivals"):
            stack.workflow(key).queue.send(json.dumps({"record_id": record_id, "email": PLANTED}))
        wait_for_tasks(airflow, run_id, queue=("success", 1), arrival=("success", 1))
    stack.workflow("payments").queue.wait_until_drained()

    for task_id in ("queue", "arrival"):
        path = f"/dags/both_sensors/dagRuns/{run_id}/taskInstances/{task_id}/xcomEntries"
        assert airflow.api("GET", f"{path}/return_value?stringify=false")["value"] == [record_id]
    assert "could not read the arrivals" not in airflow.logs()
    assert PLANTED not in airflow.dump_database() + airflow.logs()


def wait_for_success(airflow, dag_id):
    wait_for_states(airflow, start(airflow, dag_id), "success")
    rig.wait_until(
        lambda: airflow.runs(dag_id)[0]["state"] == "success", what="the run to end", timeout=240
    )


def findings(scanned):
    assert scanned["unread"] == {}
    return {(each["place"], each["kind"]): each["count"] for each in scanned["findings"]}


@pytest.mark.parametrize("environment", ["mwaa-2.11.0", "mwaa-3.0.6", "mwaa-3.2.1"])
def test_the_sensors_and_the_commands_work_under_mwaas_pins(
    environment, start_airflow, sensor_stack, payments, report, cleanup
):
    with start_airflow(environment) as airflow:
        check_both_sensors(airflow, sensor_stack)
        payments.queue.send(json.dumps({"email": PLANTED}))
        wait_for_success(airflow, "stock")

        scanned = report(airflow, "scan", "--logs", "--dag", "stock")
        can_delete = environment == "mwaa-3.2.1"
        scrubbed = report(
            airflow, "scrub", "--older-than", "1s", "--yes" if can_delete else "--dry-run"
        )
        access = cleanup(airflow, "access")

    assert findings(scanned)["XCom", "e-mail address"] == 1
    assert [each["dag_id"] for each in scrubbed["plan"]] == ["stock"]
    assert scrubbed["deleted"] == can_delete
    if airflow.has_old_fab:
        assert (access.returncode, access.stdout) == (1, "")
        assert "FAB provider takes no token" in access.stderr
        assert "permissions" not in access.stderr
    else:
        assert [each["name"] for each in json.loads(access.stdout)["users"]] == ["admin"]


@pytest.fixture(scope="module")
def newest(start_airflow):
    with start_airflow(NEWEST_AIRFLOW, Path(__file__).with_name("looping_dags.py")) as airflow:
        yield airflow


def test_the_sensors_work_on_the_newest_airflow(newest, sensor_stack):
    check_both_sensors(newest, sensor_stack)


def test_scan_and_scrub_reach_each_round_of_a_loop(newest, report):
    wait_for_success(newest, "looping")
    stored = "SELECT CAST(value AS TEXT) FROM xcom_v2 WHERE CAST(value AS TEXT) ~ 'looped|harmless'"
    assert len(newest.query(stored)) == 6

    found = findings(report(newest, "scan", "--logs", "--dag", "looping"))
    scrubbed = report(newest, "scrub", "--older-than", "1s", "--yes")

    places = [("XCom", "e-mail address"), ("task logs", "card number"), ("task state", "IBAN")]
    assert [found[each] for each in places] == [3, 3, 3]
    assert (scrubbed["deleted"], scrubbed["unread"]) == (3, None)
    assert newest.query(stored) == [['"harmless"']] * 3


def test_access_lists_the_readers_of_both_tables_of_xcom(newest, report):
    for table in ("xcom_v1", "xcom_v2"):
        newest.query(f"CREATE ROLE of_{table} LOGIN; GRANT SELECT ON {table} TO of_{table}")

    access = report(newest, "access", "--database-url", newest.database_url)

    reads = {each["name"]: each["reads"] for each in access["database_logins"]}
    assert (reads["of_xcom_v1"], reads["of_xcom_v2"]) == (["XCom"], ["XCom"])
    assert [each["name"] for each in access["users"]] == ["admin"]
