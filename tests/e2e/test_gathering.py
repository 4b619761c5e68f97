"""The manual's examples of `gather`, deployed as written, with a real Airflow."""

import json

import pytest

import rig
from tests.support.examples import blocks

PAGE = "docs/how-to/gathering.md"
CUSTOMERS, DAILY, EXPORTS, *_ = blocks("toml", PAGE)
BUCKET = "gathered"  # Other tests' workflows listen to the manual's bucket.
DAG_IDS = {"customers": "process_orders", "daily": "build_daily", "exports": "process_invoices"}


def config_of(airflow, *examples):
    text = f'name = "gathers"\nairflow.url = "{airflow.url}"\n' + "\n".join(examples)
    for key, dag_id in DAG_IDS.items():
        _, _, rest = text.partition(f"[workflows.{key}]\n")
        line = rest.splitlines()[0]
        text = text.replace(line, f'dag_id = "{dag_id}"\nairflow.secret = "gathers/{key}"')
    return text.replace("landing", BUCKET)


@pytest.fixture(scope="module")
def stack(aws, airflow3, tmp_path_factory):
    aws.client("s3").create_bucket(Bucket=BUCKET)
    for key, dag_id in DAG_IDS.items():
        rig.create_login(aws, airflow3, dag_id=dag_id, secret=f"gathers/{key}")
    config = config_of(airflow3, CUSTOMERS, DAILY, EXPORTS)
    return rig.deploy(aws, config, tmp_path_factory.mktemp("gathers"))


@pytest.fixture(scope="module")
def upload(aws):
    def put(key):
        aws.client("s3").put_object(Bucket=BUCKET, Key=key, Body=b"x")
        return f"s3://{BUCKET}/{key}"

    return put


def result_of(airflow, workflow, record_ids):
    """What the task of the run with these IDs returned."""
    run_id = rig.wait_until(
        lambda: [
            line["run_id"]
            for line in workflow.log("started")
            if sorted(line["record_ids"]) == sorted(record_ids)
        ],
        what="the window to become a run",
        timeout=120,
    )[0]
    return airflow.wait_for_task(workflow.dag_id, run_id)


def test_forty_changes_to_a_customer_are_one_run(stack, airflow3, new_id):
    customers, customer = stack.workflow("customers"), new_id("cus")

    for _ in range(40):
        customers.publisher.publish(customer)

    assert result_of(airflow3, customers, [customer]) == [customer]
    assert len({line["window"] for line in customers.log("gathered")}) == 1
    assert len(customers.log("gathered")) == 40


def test_a_day_runs_for_its_date_once_both_files_are_there(stack, airflow3, upload):
    daily, customers = stack.workflow("daily"), f"s3://{BUCKET}/in/2025-06-01/customers.csv"
    orders = upload("in/2025-06-01/orders.csv")
    daily.wait_for_log("gathered", record_ids=[orders])

    (window,) = json.loads(stack.dagbell("windows", "daily", "--json").stdout)["windows"]
    assert (window["key"], window["missing"]) == ("2025-06-01", [customers])
    assert f"waits for {customers}" in stack.dagbell("trace", orders).stdout
    assert not airflow3.runs_with("build_daily", orders)

    upload("in/2025-06-01/customers.csv")

    assert result_of(airflow3, daily, [orders, customers]) == ["2025-06-01"]


def test_a_marker_closes_a_window_of_many_files(stack, airflow3, upload):
    names = [*(f"part-{n:05}.parquet" for n in range(60)), "_SUCCESS"]

    uris = [upload(f"exports/run-7/{name}") for name in names]

    assert sorted(result_of(airflow3, stack.workflow("exports"), uris)) == sorted(uris)


def test_removing_gather_makes_dead_letters_of_its_open_windows(stack, airflow3, aws, upload):
    daily = stack.workflow("daily")
    orders = upload("in/2025-06-02/orders.csv")
    daily.wait_for_log("gathered", record_ids=[orders])
    without = DAILY.partition("[workflows.daily.gather]")[0]

    rig.deploy(aws, config_of(airflow3, CUSTOMERS, without, EXPORTS), stack.folder)

    (letter,) = daily.dead_letter_queue.peek()
    assert letter.reason.startswith("gathering_changed")
    assert json.loads(letter.body)["record_ids"] == [orders]
