"""What `status`, `trace` and `doctor` tell a person during an incident."""

import time
from datetime import UTC, datetime

import boto3
import pytest

from dagbell_cli.common.times import written
from fakes.server import Response
from tests.support.harness import creating_runs
from tests.support.on_call import failing


def troubles(on_call):
    checks = on_call.json("doctor")["workflows"][0]["checks"]
    return {check["name"]: check["result"] for check in checks if check["result"] != "ok"}


def now(on_call, wanted):
    return [each["state"] for each in on_call.json("trace", wanted)["now"]]


@pytest.mark.parametrize("version", [3, 2])
def test_every_run_fails(make_on_call, version):
    on_call, orders = make_on_call(version), ["ord_1", "ord_2", "ord_3"]
    on_call.receive(*orders)
    assert now(on_call, "ord_1") == ["queued"]
    on_call.execute(failing=orders)

    assert troubles(on_call) == {"runs": "failed"}
    assert "orders: 3 runs failed" in on_call("status").stdout
    last_line = on_call("trace", "ord_1").stdout.splitlines()[-1]
    assert "(ord_1) failed at" in last_line
    assert "dagbell replay orders --failed" in last_line

    on_call.receive("ord_1")
    on_call.execute()
    assert (troubles(on_call), now(on_call, "ord_1")) == ({}, ["failed", "success"])


@pytest.mark.parametrize("version", [3, 2])
def test_the_scheduler_stalls(make_on_call, version):
    on_call = make_on_call(version)
    on_call.receive("ord_1", "ord_2")
    assert troubles(on_call) == {}
    on_call.clock.sleep(1000)

    assert troubles(on_call) == {"scheduler": "failed"}
    assert "2 queued runs, and the oldest has waited 16 minutes" in on_call("status").stdout

    on_call.dag.executed = 1
    assert troubles(on_call) == {"scheduler": "warning"}


@pytest.mark.parametrize(("silence", "expected"), [(20, {}), (200, {"scheduler": "failed"})])
def test_a_dead_scheduler_is_found_before_any_run_waits(on_call, silence, expected):
    on_call.airflow.heartbeat = written(on_call.clock.now - silence)

    assert troubles(on_call) == expected


def test_a_paused_dag_is_named_as_the_reason(on_call):
    on_call.receive("ord_1")
    on_call.dag.paused = True
    on_call.clock.sleep(1000)

    assert troubles(on_call) == {"unpaused": "failed"}
    assert "its DAG is paused" in on_call("status").stdout
    assert "Its DAG is paused" in on_call("trace", "ord_1").stdout


@pytest.mark.parametrize("reason", ["airflow_unavailable", "credentials_refused", "backlog_full"])
def test_status_and_trace_say_why_messages_wait_and_for_how_long(make_on_call, reason):
    on_call = make_on_call(max_queued_runs=1)
    on_call.dag.add_run("manual__1", {})
    if reason == "airflow_unavailable":
        on_call.airflow.interfere = lambda _: Response(503)
    if reason == "credentials_refused":
        on_call.trigger.set_secret(username="admin", password="wrong")
    on_call.receive("ord_1")

    (wait,) = on_call.json("status")["workflows"][0]["waiting"]
    assert (wait["reason"], wait["oldest_seconds"] >= 3599) == (reason, True)
    assert f"messages wait on {reason}" in on_call("status").stdout
    assert f"waits on {reason}" in on_call("trace", "ord_1").stdout.splitlines()[-1]


def test_status_gives_only_a_messages_last_reason(on_call, monkeypatch):
    on_call.airflow.interfere = creating_runs(Response(503))
    (message,) = on_call.receive("ord_1")
    on_call("status")
    on_call.airflow.interfere = creating_runs(Response(500))
    on_call.trigger.invoke(message)

    def reasons():
        return [each["reason"] for each in on_call.json("status")["workflows"][0]["waiting"]]

    assert reasons() == ["airflow_error"]
    later = time.time() + 600  # The message would have been tried again by now.
    monkeypatch.setattr(time, "time", lambda: later)
    assert reasons() == []


def test_status_tells_of_ignored_events_and_of_messages_that_nobody_reads(on_call):
    on_call.mappings["acme-orders"] = "Disabled"
    on_call("publish", "orders", "ord_1")
    for namespace, name, value, dimensions in (
        ("Dagbell", "Ignored", 1200, {"Name": "acme", "Workflow": "orders"}),
        ("AWS/SQS", "ApproximateAgeOfOldestMessage", 9000, {"QueueName": "acme-orders"}),
    ):
        point = {"MetricName": name, "Value": value, "Timestamp": datetime.now(UTC)}
        point["Dimensions"] = [{"Name": k, "Value": v} for k, v in dimensions.items()]
        boto3.client("cloudwatch").put_metric_data(Namespace=namespace, MetricData=[point])

    shown = on_call("status").stdout

    assert "ignored 1,200 events" in shown
    assert "Lambda does not poll" in shown
    assert "has waited 2 hours" in shown


@pytest.mark.parametrize("operation", ["Invoke", "FilterLogEvents", "GetMetricStatistics"])
def test_status_shows_what_a_narrow_role_may_read_and_names_the_rest(on_call, operation):
    on_call("publish", "orders", "ord_1")
    on_call.before_call = failing(operation, "AccessDeniedException")

    result = on_call("status")

    assert (result.exit_code, f"may not call {operation}" in result.stdout) == (0, True)


def test_status_stops_asking_before_wrong_passwords_lock_the_functions_out(on_call):
    for key in "abcdef":
        tags = {"dagbell:name": "acme", "dagbell:workflow": key}
        for queue in (f"acme-{key}", f"acme-{key}-dlq"):
            on_call.trigger.sqs.create_queue(QueueName=queue, tags=tags)
    on_call.trigger.set_secret(username="admin", password="wrong")

    unasked = on_call("status").stdout.count("Airflow was not asked")

    assert 2 <= len(on_call.questions) == 7 - unasked <= 4


def test_a_runs_id_leads_to_its_events_and_records(make_on_call):
    on_call = make_on_call(pack=True)
    on_call.receive(*({"record_id": f"ord_{n}", "event_id": f"e{n}"} for n in (1, 2)))
    (run_id,) = on_call.dag.runs

    traced = on_call.json("trace", run_id)

    steps = sorted((step["event_id"], step["record_ids"]) for step in traced["steps"])
    assert steps == [("e1", ["ord_1"]), ("e2", ["ord_2"])]
    assert [each["state"] for each in traced["now"]] == ["queued"]
    del on_call.dag.runs[run_id]
    assert now(on_call, run_id) == ["deleted"]


def test_a_run_that_the_log_has_forgotten_is_found_in_airflow(on_call):
    on_call.dag.add_run("dagbell__old", {"record_ids": ["ord_1"]})

    assert "(ord_1) is queued" in on_call("trace", "dagbell__old", "--workflow", "orders").stdout


def test_trace_ends_with_the_command_for_a_dead_letter_while_there_is_one(on_call):
    on_call.receive({"record_ids": ["ord_1", "ann@example.com"]})
    message_id = on_call.trigger.logs("rejected")[0]["message_id"]

    assert on_call("trace", "ord_1").stdout.endswith(f"dlq show orders --event {message_id}\n")
    on_call.trigger.sqs.purge_queue(QueueUrl=on_call.trigger.settings.dead_letter_queue_url)
    assert now(on_call, "ord_1") == ["deleted"]


def test_trace_does_not_guess_at_a_run_while_airflow_is_down(on_call):
    on_call.receive("ord_1")
    on_call.airflow.interfere = lambda _: Response(503)

    assert now(on_call, "ord_1") == ["unknown"]


def test_trace_of_an_unread_message_mentions_the_pause(on_call):
    on_call("pause", "orders", "--why", "Upgrade", "--yes")

    assert "orders is paused since" in on_call("trace", "ord_1").stderr


def test_a_workflow_that_notes_arrivals_is_examined_without_airflow(make_on_call):
    on_call = make_on_call(
        tags={"dagbell:mode": "arrivals"}, delivery="arrivals", arrivals_table="ledger"
    )
    on_call.receive("ord_1")

    assert (troubles(on_call), now(on_call, "ord_1")) == ({}, ["noted"])
    assert on_call.json("status")["workflows"][0]["unknown"] == {}
    assert on_call.airflow.requests == []
