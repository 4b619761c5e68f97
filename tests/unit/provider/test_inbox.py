"""What the sensor does with a queue. The end-to-end tests run it inside Airflow."""

import json
import logging

import boto3
import pytest

from dagbell import ConfigError
from dagbell.reading.rules import ReadingRules
from dagbell_airflow.inbox import Inbox, has_messages, record_ids_of


@pytest.fixture
def sqs(mocked_aws):
    client = boto3.client("sqs")
    client.meta.events.register(
        "provide-client-params.sqs.ReceiveMessage",
        lambda params, **_: params.update(WaitTimeSeconds=0),
    )
    client.create_queue(QueueName="dlq")
    return client


def queue(sqs, *bodies, visibility=360):
    policy = {"deadLetterTargetArn": "arn:aws:sqs:us-east-1:123456789012:dlq", "maxReceiveCount": 9}
    attributes = {"VisibilityTimeout": str(visibility), "RedrivePolicy": json.dumps(policy)}
    url = sqs.create_queue(QueueName="q", Attributes=attributes)["QueueUrl"]
    for body in bodies:
        sqs.send_message(
            QueueUrl=url, MessageBody=body if isinstance(body, str) else json.dumps(body)
        )
    return url


def depth(sqs, name):
    found = sqs.get_queue_attributes(QueueUrl=name, AttributeNames=["All"])["Attributes"]
    return int(found["ApproximateNumberOfMessages"]) + int(
        found["ApproximateNumberOfMessagesNotVisible"]
    )


def test_messages_with_ids_stay_until_settled_and_the_rest_go_at_once(sqs, caplog):
    caplog.set_level(logging.DEBUG, "botocore")
    paid = {"order": "ord_1", "paid": True, "event_id": "e1", "email": "ann@example.com"}
    url = queue(
        sqs,
        paid,
        paid,
        paid | {"paid": False},
        "{ann@example.com",
        [paid | {"order": 2}, paid | {"order": "a b"}],
    )
    caplog.clear()
    inbox = Inbox(sqs, url, ReadingRules(id_path="order", match="paid"), 10)

    held = inbox.take()
    assert "ann@" not in caplog.text
    assert record_ids_of(held) == ["ord_1", "2"]
    assert (depth(sqs, "q"), depth(sqs, "dlq")) == (3, 1)

    inbox.settle(held)
    assert (depth(sqs, "q"), depth(sqs, "dlq")) == (0, 2)


def test_it_takes_no_more_than_it_was_asked_for(sqs):
    url = queue(sqs, *map(str, range(15)))

    assert len(Inbox(sqs, url, ReadingRules(), 12).take()) == 12
    assert has_messages(sqs, url)


def test_a_short_visibility_timeout_is_refused_with_what_to_set(sqs):
    with pytest.raises(ConfigError, match="is 30 s.* Set visibility_timeout_seconds = 82"):  # noqa: RUF043
        Inbox(sqs, queue(sqs, visibility=30), ReadingRules(), 10)
