"""Deploy the real template, publish, and see Airflow's tasks receive the IDs."""

import json

import pytest


def test_ids_published_by_the_command_reach_the_task(stack, orders, airflow3, new_id):
    record_ids = [new_id(), new_id()]

    published = json.loads(stack.dagbell("publish", "orders", *record_ids, "--json").stdout)

    run_id = orders.wait_for_log("started", event_id=published["event_id"])["run_id"]
    assert airflow3.wait_for_task("process_orders", run_id) == record_ids
    (run,) = airflow3.runs_with("process_orders", *record_ids)
    assert run["conf"] == {"record_ids": record_ids}
    assert run["dag_run_id"].startswith("dagbell__")


def test_ids_sent_by_the_publisher_reach_the_task_as_strings(orders, airflow3, new_id):
    record_id = new_id()

    event_id = orders.publisher.publish([record_id, 2**63 - 1])

    run_id = orders.wait_for_log("started", event_id=event_id)["run_id"]
    assert airflow3.wait_for_task("process_orders", run_id) == [record_id, "9223372036854775807"]


def test_a_repeated_event_gives_one_run(stack, orders, airflow3, new_id):
    record_id = new_id()
    event_id = orders.publisher.publish(record_id)
    started = orders.wait_for_log("started", event_id=event_id)

    stack.dagbell("publish", "orders", record_id, "--event-id", event_id)

    duplicate = orders.wait_for_log("duplicate", event_id=event_id)
    orders.queue.wait_until_drained()
    assert duplicate["run_id"] == started["run_id"]
    assert len(airflow3.runs_with("process_orders", record_id)) == 1
    assert duplicate["message_id"] not in orders.dead_letters()


def test_a_second_event_about_a_record_gives_a_second_run(orders, airflow3, new_id):
    record_id = new_id()

    orders.publisher.publish_many([(record_id, None), (record_id, None)])

    orders.queue.wait_until_drained()
    assert len(airflow3.runs_with("process_orders", record_id)) == 2


@pytest.mark.parametrize("option", ["--config", "--name"])
def test_status_counts_waiting_messages_and_dead_letters(stack, orders, new_id, option, tmp_path):
    orders.queue.send("{unreadable")
    orders.queue.wait_until_drained()
    value = {"--config": stack.config_path, "--name": stack.config.name}[option]

    with orders.not_polling():
        orders.publisher.publish(new_id())
        report = stack.dagbell("status", option, value, "--json", cwd=tmp_path)

    statuses = {each["workflow"]: each for each in json.loads(report.stdout)["workflows"]}
    assert statuses.keys() == stack.config.workflows.keys()
    assert statuses["orders"]["ready"] == 1
    assert statuses["orders"]["dead_letters"] == len(orders.dead_letters()) > 0


@pytest.mark.slow
def test_an_unchanged_project_has_an_empty_diff(stack):
    assert "There were no differences" in stack.cdk("diff", "--fail")
