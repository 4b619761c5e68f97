"""Commands find a workflow's queues and its gateway, with little access and without a file."""

import json
from pathlib import Path

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from fakes.function_url import running_function_url
from tests.support.gateway import OPERATOR

BY_NAME = ("--name", "acme")


def create(*queues, **more_tags):
    sqs = boto3.client("sqs")
    tags = {"name": "acme", "workflow": "orders"} | more_tags
    for queue in queues:
        sqs.create_queue(
            QueueName=queue,
            Attributes={"FifoQueue": "true"} if queue.endswith(".fifo") else {},
            tags={f"dagbell:{key}": value for key, value in tags.items()},
        )
    return sqs


def depth(sqs, queue):
    found = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])
    return int(found["Attributes"]["ApproximateNumberOfMessages"])


@pytest.mark.parametrize("where", [(), BY_NAME, ("orders", *BY_NAME)])
def test_status_counts_what_eventbridge_could_not_deliver(dagbell, mocked_aws, where):
    dagbell("init", *BY_NAME)
    with Path("dagbell.toml").open("a") as file:
        file.write('fifo = true\nsources = [{ bucket = "landing" }]')
    sqs = create("acme-orders.fifo", "acme-orders-dlq.fifo", "acme-orders-source-dlq")
    sqs.send_message(QueueUrl="acme-orders-source-dlq", MessageBody="x")

    (orders,) = json.loads(dagbell("status", "--json", *where).stdout)["workflows"]

    assert orders["dead_letters"] == 1


@pytest.mark.parametrize("command", [("doctor", "orders"), ("trace", "a", "--workflow", "orders")])
def test_a_sensor_workflow_is_known_as_one_by_its_name_alone(dagbell, mocked_aws, command):
    create("acme-orders", "acme-orders-dlq", mode="sensor")

    result = dagbell(*command, *BY_NAME)

    assert (result.exit_code, "A sensor workflow has no function" in result.stderr) == (2, True)


@pytest.mark.parametrize("suffixes", [("", ".fifo"), (".fifo", "")])
def test_after_a_change_of_fifo_events_go_to_the_new_queue(dagbell, mocked_aws, suffixes):
    for suffix in suffixes:
        sqs = create(f"acme-orders{suffix}", f"acme-orders-dlq{suffix}")

    dagbell("publish", "orders", "ord_1", *BY_NAME)

    assert [depth(sqs, f"acme-orders{suffix}") for suffix in suffixes] == [0, 1]


def test_an_existing_queue_is_found_and_the_one_that_it_replaced_is_not(dagbell, mocked_aws):
    create("acme-orders")
    sqs = create("acme-orders-dlq", queue="theirs")
    sqs.create_queue(QueueName="theirs")

    dagbell("publish", "orders", "ord_1", *BY_NAME)

    (orders,) = json.loads(dagbell("status", "--json", *BY_NAME).stdout)["workflows"]
    assert (depth(sqs, "theirs"), depth(sqs, "acme-orders"), orders["ready"]) == (1, 0, 1)


def test_a_dead_letter_queue_is_not_taken_for_a_workflow(dagbell, mocked_aws):
    create("acme-orders", "acme-orders-dlq")

    assert "was not found" in dagbell("publish", "orders-dlq", "ord_1", *BY_NAME).stderr


def test_a_producers_permissions_are_enough_to_publish(dagbell, mocked_aws, monkeypatch):
    sqs, call = create("acme-orders", "acme-orders-dlq"), BaseClient._make_api_call  # noqa: SLF001

    def as_producer(client, operation, fields):
        queue = fields.get("QueueName") or fields["QueueUrl"]
        if operation == "ListQueueTags" or not queue.endswith("acme-orders"):
            raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)
        return call(client, operation, fields)

    monkeypatch.setattr(BaseClient, "_make_api_call", as_producer)
    dagbell("publish", "orders", "ord_1", *BY_NAME)

    assert depth(sqs, "acme-orders") == 1


def test_an_operator_with_no_policy_is_told_of_the_variable_and_needs_only_that(
    dagbell, desk, monkeypatch
):
    with running_function_url(desk.invoke, {"operator": OPERATOR}, may_look_up=False) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL_LAMBDA", url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "operator")
        monkeypatch.setenv("DAGBELL_GATEWAY_ACME_PROD", url)
        refused = dagbell("dlq", "list", "orders", *BY_NAME)
        monkeypatch.setenv("DAGBELL_GATEWAY_ACME", url)
        admitted = dagbell("dlq", "list", "orders", *BY_NAME)

    assert "set DAGBELL_GATEWAY_ACME to the URL" in refused.stderr
    assert (refused.exit_code, admitted.exit_code) == (1, 0)


def test_nothing_is_signed_for_what_is_not_a_function_url(dagbell, mocked_aws, monkeypatch):
    monkeypatch.setenv("DAGBELL_GATEWAY_ACME", "acme_gateway")

    assert "must be the gateway's function URL" in dagbell("audit", *BY_NAME).stderr
