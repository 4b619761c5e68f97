"""What the sensor does with a queue. The end-to-end tests run it inside Airflow."""

import json
import logging

import boto3
import pytest

from dagbell import ConfigError
from dagbell.reading.rules import ReadingRules
from dagbell_airflow.inbox import Inbox, has_messages, record_ids_of
from dagbell_airflow.rules import checked_rules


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


def test_ignored_events_are_logged_by_id_and_reason_only(sqs, caplog):
    caplog.set_level(logging.INFO, "dagbell_airflow")
    update = {"op": "u", "id": "ord_1", "event_id": "e1", "email": "ann@example.com"}
    url = queue(
        sqs, update, [update | {"event_id": "ann@example.com"}] * 900 + [update | {"op": "c"}]
    )

    held = Inbox(sqs, url, ReadingRules(id_path="id", match="op == 'c'"), 10).take()

    alone, among_others = caplog.messages
    assert record_ids_of(held) == ["ord_1"]
    assert all(text in alone for text in ("Ignored 1 of the 1", "no_match", "ord_1"))
    assert "Ignored 900 of the 901" in among_others
    assert len(among_others) < 2000
    assert "ann@" not in caplog.text


def test_a_match_can_read_the_messages_attributes(sqs):
    url = queue(sqs)
    for kind in ("paid", "viewed"):
        attributes = {
            "kind": {"DataType": "String", "StringValue": kind},
            "blob": {"DataType": "Binary", "BinaryValue": b"\xff"},
        }
        sqs.send_message(
            QueueUrl=url, MessageBody=f'{{"id": "{kind}_1"}}', MessageAttributes=attributes
        )
    rules = ReadingRules(id_path="id", match="envelope().attributes.kind == 'paid'")

    assert record_ids_of(Inbox(sqs, url, rules, 10).take()) == ["paid_1"]


def test_a_refusals_detail_is_logged(sqs, caplog):
    Inbox(sqs, queue(sqs, {"record_id": "inv_1 "}), ReadingRules(), 10).take()

    assert "ends with a space" in caplog.text


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"id_path": "id", "match": 'op == "c"'}, "match: must have text in single quotes"),
        ({"id_path": "a..b"}, "id_path: must be a JMESPath"),
        ({"id_pattern": "("}, "id_pattern: must be a regular expression"),
        ({"screen": "email"}, "screen: must be"),
        ({"match": True}, "match: must be a string"),
        ({"mach": "a"}, "mach is not a rule"),
    ],
)
def test_rules_that_the_file_refuses_are_refused(values, problem):
    with pytest.raises(ConfigError, match=f"Sensor paid: {problem}"):
        checked_rules(values, "Sensor paid")


def test_doubtful_rules_are_used_with_a_warning(caplog):
    rules = checked_rules({"id_pattern": ".+", "match": "", "id_path": None}, "Sensor paid")

    assert rules == ReadingRules(id_pattern=".+")
    assert "Sensor paid: id_pattern" in caplog.text
