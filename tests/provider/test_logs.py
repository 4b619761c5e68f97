"""`scan --logs` on real Airflow, and the example DAG that runs it."""

import json

import pytest

import rig
from tests.provider.tasks import log_of, wait_for_log, wait_for_tasks
from tests.support.dag_runs import start, wait_for_states

pytestmark = pytest.mark.slow

CARD = "4111111111111111"


def print_a_card(airflow):
    run_id = start(airflow, "printing")
    wait_for_states(airflow, run_id, "success")
    return run_id


def test_a_card_that_a_task_printed_is_found_and_a_lost_log_is_counted(any_airflow, cleanup):
    def scan(*options):
        result = cleanup(any_airflow, "scan", "--logs", *options)
        assert CARD not in result.stdout + result.stderr
        return result.returncode, json.loads(result.stdout)

    run_id = print_a_card(any_airflow)

    code, report = scan()  # With the ordinary logs of whichever tests ran before.
    assert (code, report["unread"]) == (0, {})
    assert [each for each in report["logging_tasks"] if each["dag_id"] != "filtered"] == [
        {"dag_id": "printing", "task_id": "careless", "kinds": ["card number"]}
    ]

    lost = log_of(any_airflow, run_id, "careless", 2)
    hidden = lost.rename(lost.with_name("hidden"))
    code, report = scan("--dag", "printing", "--since", "1h")
    hidden.rename(lost)
    assert (code, report["unread_counts"]) == (1, {"task logs": 1})
    expected = {("task logs", "card number", 1)}
    if any_airflow.version == 3:
        expected |= {("task state", "IBAN", 1), ("asset state", "social security number", 1)}
    assert {(each["place"], each["kind"], each["count"]) for each in report["findings"]} == expected


def test_the_example_scans_and_scrubs_on_its_schedule(airflow):
    if not airflow.runs("printing"):
        print_a_card(airflow)
    login = {"host": airflow.url, "login": airflow.username, "password": airflow.password}
    connection = {"connection_id": "dagbell_cleanup", "conn_type": "generic", **login}
    airflow.api("POST", "/connections", connection)

    airflow.set_paused("example_cleaning_up", False)

    runs = rig.wait_until(lambda: airflow.runs("example_cleaning_up"), what="a scheduled run")
    run_id = runs[0]["dag_run_id"]
    wait_for_tasks(airflow, run_id, scan=("failed", 1), scrub=("success", 1))
    airflow.set_paused("example_cleaning_up", True)
    wait_for_log(airflow, run_id, "scan", "Task careless of printing logs: card number.")
    wait_for_log(airflow, run_id, "scrub", "Deleted 0 of 0")
    assert CARD not in log_of(airflow, run_id, "scan").read_text()
