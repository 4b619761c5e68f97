"""Sources and FIFO groups as the deployed stack wires them, and the commands that look inside."""

import json

import pytest

import rig
from rig.queues import Queue


@pytest.fixture(scope="module")
def fed(stack):
    return stack.workflow("fed")


def the_one_run(fed, airflow3, record_id):
    run_id = fed.wait_for_log("started", record_ids=[record_id])["run_id"]
    assert airflow3.wait_for_task("process_orders", run_id) == [record_id]
    fed.queue.wait_until_drained()
    assert len(airflow3.runs_with("process_orders", record_id)) == 1
    return run_id


def test_an_upload_starts_one_run_and_the_buckets_own_notification_lives_on(
    fed, aws, airflow3, new_id
):
    s3, key = aws.client("s3"), f"in/dt=1/a b+{new_id()}.csv"
    for each in ("in/other.json", "out/other.csv", key):
        s3.put_object(Bucket="landing", Key=each, Body=b"")

    the_one_run(fed, airflow3, f"s3://landing/{key}")
    assert "/other." not in fed.log_text()
    theirs = Queue(aws.client("sqs"), "their-uploads")
    rig.wait_until(lambda: theirs.depth() >= 3, what="the bucket's own notifications")


def test_an_sns_message_starts_one_run(fed, aws, airflow3, new_id):
    sns, record_id = aws.client("sns"), new_id()

    sns.publish(TopicArn=sns.create_topic(Name="refunds")["TopicArn"], Message=record_id)

    the_one_run(fed, airflow3, record_id)


def test_an_eventbridge_event_starts_one_run_that_trace_finds(fed, stack, aws, airflow3, new_id):
    record_id = new_id()
    event = {
        "Source": "shop",
        "DetailType": "Placed",
        "Detail": json.dumps({"record_id": record_id}),
    }

    aws.client("events").put_events(Entries=[event | {"Source": "other"}, event])

    run_id = the_one_run(fed, airflow3, record_id)
    (step,) = json.loads(stack.dagbell("trace", record_id, "--json").stdout)["steps"]
    assert (step["workflow"], step["outcome"]) == ("fed", "started")
    assert step["run_url"] == f"{airflow3.url}/dags/process_orders/runs/{run_id}"


def test_a_fifo_groups_runs_are_created_in_order(stack, airflow3, new_id):
    ordered, record_ids = stack.workflow("ordered"), [new_id() for _ in range(12)]

    ordered.publisher.publish_many(((each, None) for each in record_ids), group="tenant")

    ordered.queue.wait_until_drained()
    created = [run["conf"]["record_ids"][0] for run in airflow3.runs("contract_orders")]
    assert [each for each in created if each in record_ids] == record_ids


def test_a_backfill_that_is_run_twice_starts_its_runs_once(
    stack, orders, airflow3, new_id, tmp_path
):
    record_ids = [new_id() for _ in range(3)]
    (tmp_path / "ids.csv").write_text("\n".join(["record_id", *record_ids]))

    for _ in range(2):
        stack.dagbell("publish", "orders", "--file", tmp_path / "ids.csv", "--ids-per-run", "2")

    orders.queue.wait_until_drained()
    runs = airflow3.runs_with("process_orders", *record_ids)
    assert sorted(len(run["conf"]["record_ids"]) for run in runs) == [1, 2]


def test_the_doctor_passes_a_healthy_workflow_and_fails_one_that_is_not_polled(stack, orders):
    healthy = json.loads(stack.dagbell("doctor", "orders", "--json").stdout)
    with orders.not_polling():
        unpolled = stack.dagbell("doctor", "orders", check=False)

    assert [check["result"] for check in healthy["workflows"][0]["checks"]] == ["ok"] * 11
    assert unpolled.returncode == 1
    assert "dagbell resume orders" in unpolled.stdout
