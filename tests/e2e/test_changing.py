"""The steps of docs/how-to/changing.md, on the emulator, with fake Airflows.

The emulator enforces neither policies nor keys. tests/infra checks those by simulation.
"""

import json
from contextlib import ExitStack

import pytest

import rig
from fakes.airflow import running_fake_airflow
from rig.queues import Queue

DAG = "process_orders"


@pytest.fixture
def airflows():
    with ExitStack() as running:
        yield [running.enter_context(running_fake_airflow()) for _ in range(2)]


@pytest.fixture
def deploy(aws, airflows, new_id, tmp_path):
    name = new_id("s").replace("_", "")[:12]
    login = json.dumps({"username": "admin", "password": "admin"})
    aws.client("secretsmanager").create_secret(Name=name, SecretString=login)

    def deploy(more="", airflow=airflows[0]):
        config = f"""name = "{name}"
            admin_roles = ["arn:aws:iam::{aws.account}:role/Admin"]
            airflow = {{ url = "{airflow.url}", secret = "{name}" }}
            [workflows.orders]
            dag_id = "{DAG}"
            {more}"""
        return rig.deploy(aws, config, tmp_path)

    return deploy


def record_ids_in(airflow):
    return sorted(each for run in airflow.runs(DAG) for each in run["conf"]["record_ids"])


def test_a_destroyed_stack_comes_back_by_importing_or_by_deleting_its_queues(aws, deploy, airflows):
    stack = deploy()
    orders = stack.workflow("orders")
    stack.cdk("destroy", "--force")
    orders.queue.send("sent_meanwhile")

    mapping = {
        logical_id: {"QueueUrl": Queue(aws.client("sqs"), each["Properties"]["QueueName"]).url}
        for logical_id, each in stack.template()["Resources"].items()
        if each["Type"] == "AWS::SQS::Queue"
    }
    (stack.folder / "kept.json").write_text(json.dumps(mapping))
    stack.cdk("import", "--resource-mapping", "kept.json")
    deploy()
    orders.queue.wait_until_drained()
    assert record_ids_in(airflows[0]) == ["sent_meanwhile"]

    stack.cdk("destroy", "--force")
    for queue in (orders.queue, orders.dead_letter_queue):
        aws.client("sqs").delete_queue(QueueUrl=queue.url)
    orders = deploy().workflow("orders")
    orders.queue.send("sent_afterwards")
    orders.queue.wait_until_drained()
    assert record_ids_in(airflows[0]) == ["sent_afterwards", "sent_meanwhile"]


def test_a_new_key_keeps_the_queues_and_a_new_kind_leaves_the_old_ones_guarded(aws, deploy):
    old, new = (aws.client("kms").create_key()["KeyMetadata"]["Arn"] for _ in range(2))
    orders = deploy(f'kms_key = "{old}"').workflow("orders")
    orders.dead_letter_queue.send("waiting")

    deploy(f'kms_key = "{new}"\nprevious_kms_key = "{old}"')
    assert orders.dead_letter_queue.attributes()["KmsMasterKeyId"] == new
    assert orders.dead_letter_queue.depth() == 1

    fifo = deploy(f'kms_key = "{new}"\nfifo = true').workflow("orders")
    for queue in (orders.queue, orders.dead_letter_queue, fifo.queue):
        assert "OnlyItsReadersRead" in queue.attributes()["Policy"]


def test_a_new_airflow_gets_what_follows_and_only_a_ledger_remembers_what_has_run(deploy, airflows):
    old, new = airflows
    packing = f'[workflows.packed]\ndag_id = "{DAG}"\npack = true'

    def publish(stack, *events):
        for key in ("orders", "packed"):
            for event in events:
                stack.workflow(key).publisher.publish(f"{key}_{event}", event_id=event)
            stack.workflow(key).queue.wait_until_drained()

    publish(deploy(packing), "before")
    moved = deploy(packing, new)
    moved.dagbell("doctor")
    publish(moved, "after", "before")

    assert record_ids_in(old) == ["orders_before", "packed_before"]
    assert record_ids_in(new) == ["orders_after", "orders_before", "packed_after"]
