"""RecordIdSensor and the example DAGs on real Airflow, reading queues of the deployed stack."""

import json

import pytest

import rig
from tests.support.dag_runs import results, start, wait_for_states

PLANTED = "sensor-planted@example.com"


def send(workflow, record_id):
    workflow.queue.send(json.dumps({"record_id": record_id, "email": PLANTED}))


def test_the_provider_is_listed(airflow):
    assert "dagbell" in [
        each["package_name"] for each in airflow.api("GET", "/providers?limit=100")["providers"]
    ]


@pytest.mark.slow
def test_airflow_knows_the_providers_sensors_and_triggers(airflow):
    described = airflow.cli("providers", "get", "dagbell", "--full", "--output", "json")

    for module in ("sensor", "trigger", "arrivals.sensor", "arrivals.trigger"):
        assert f"dagbell_airflow.{module}" in described


def test_the_examples_for_triggered_and_packed_runs(airflow):
    triggered = start(airflow, "example_orders", record_ids=["ord_1", "ord_2"])
    packed = start(airflow, "example_clicks", record_ids=["a", "b", "a"])

    assert results(airflow, triggered, "process") == ["processed ord_1", "processed ord_2"]
    assert results(airflow, packed, "load") == [2]
    with pytest.raises(rig.ApiError, match="Invalid input for param record_ids"):
        start(airflow, "example_orders", record_ids=["inv_1"])


def test_a_deferred_sensor_outlives_its_triggerer_and_keeps_only_ids(airflow, triggerer, payments):
    run_id = start(airflow, "example_deferring")
    wait_for_states(airflow, run_id, "deferred", "none")
    payments.queue.send(f"{{{PLANTED}")
    send(payments, "ord_1")
    triggerer.stop()
    triggerer.start()

    assert results(airflow, run_id, "ship") == ["shipped ord_1"]
    payments.queue.wait_until_drained()
    assert [each.reason for each in payments.dead_letters().values()] == ["unreadable"]


def test_a_rescheduled_sensor_gets_its_ids(airflow, sensor_stack):
    refunds, run_id = sensor_stack.workflow("refunds"), start(airflow, "example_rescheduling")
    rig.wait_until(
        lambda: airflow.query("SELECT 1 FROM task_reschedule"), what="a reschedule", timeout=120
    )
    send(refunds, "ord_2")

    assert results(airflow, run_id, "ship") == ["shipped ord_2"]
    refunds.queue.wait_until_drained()


def test_a_poking_sensor_gets_its_ids(airflow, payments):
    send(payments, "ord_3")

    assert results(airflow, start(airflow, "by_poke"), "wait") == [["ord_3"]]
    payments.queue.wait_until_drained()


@pytest.mark.slow
def test_a_mistaken_rule_is_refused_when_the_dag_is_parsed(airflow):
    ((refusal,),) = results(airflow, start(airflow, "mistaken"), "refusal")

    assert "Sensor mistaken: match: must have text in single quotes" in refusal


def test_a_sensor_uses_its_own_rules_and_logs_what_it_ignores(airflow, payments):
    card_like = "4111111111111111"
    for op, record_id in (("u", "ord_ignored"), ("c", card_like)):
        payments.queue.send(json.dumps({"op": op, "id": record_id, "email": PLANTED}))

    assert results(airflow, start(airflow, "filtered"), "wait") == [[card_like]]
    payments.queue.wait_until_drained()
    assert "ord_ignored" in airflow.logs()
    assert PLANTED not in airflow.logs()


def test_a_worker_that_is_killed_after_its_receive_loses_nothing(airflow, triggerer, payments):
    send(payments, "ord_4")
    run_id = start(airflow, "dying")
    tries = f"SELECT 1 FROM task_instance WHERE run_id = '{run_id}' AND try_number > 1"
    rig.wait_until(lambda: airflow.query(tries), what="a second try", timeout=180)

    assert results(airflow, run_id, "wait") == [["ord_4"]]
    payments.queue.wait_until_drained()


@pytest.mark.slow
def test_ten_waiting_sensors_leave_two_slots_free(airflow, triggerer):
    crowd = start(airflow, "crowd")
    wait_for_states(airflow, crowd, "deferred", "up_for_reschedule")

    assert results(airflow, start(airflow, "bystander"), "work") == [["ran"]]


def test_a_planted_address_is_nowhere_in_airflow(airflow, payments):
    send(payments, "ord_planted")
    results(airflow, start(airflow, "by_defer"), "wait")
    payments.queue.wait_until_drained()

    assert "ord_planted" in airflow.dump_database()
    assert PLANTED not in airflow.dump_database() + airflow.logs()


@pytest.mark.slow
@pytest.mark.parametrize("any_airflow", ["mwaa-2.11.2"], indirect=True)
def test_the_sensor_scan_and_access_work_on_airflow_2(any_airflow, payments, cleanup):
    legacy = any_airflow
    for dag_id, waiting in (("by_defer", "deferred"), ("by_reschedule", "up_for_reschedule")):
        run_id = start(legacy, dag_id)
        wait_for_states(legacy, run_id, waiting)
        send(payments, dag_id)

        assert results(legacy, run_id, "wait") == [[dag_id]]
        payments.queue.wait_until_drained()
    assert "dagbell" in str(legacy.api("GET", "/providers"))
    assert PLANTED not in legacy.dump_database() + legacy.logs()

    payments.queue.send(json.dumps({"email": PLANTED}))
    wait_for_states(legacy, start(legacy, "stock"), "success")
    found = json.loads(cleanup(legacy, "scan").stdout)
    assert found["unread"] == {}
    assert {"place": "XCom", "dag_id": "stock", "kind": "e-mail address", "count": 1} in found[
        "findings"
    ]
    assert "SqsSensor" in [each["kind"] for each in found["poking_sensors"]]
    assert json.loads(cleanup(legacy, "access").stdout)["users"][0]["name"] == "admin"
