import json
import uuid

import boto3
import pytest

from dagbell import ConfigError, Publisher, PublishError


@pytest.fixture
def sqs(mocked_aws):
    client = boto3.client("sqs")
    client.create_queue(QueueName="orders")
    client.create_queue(QueueName="orders.fifo", Attributes={"FifoQueue": "true"})
    return client


@pytest.fixture
def sent(sqs):
    """The entries of each batch that is sent."""
    calls = []
    sqs.meta.events.register(
        "provide-client-params.sqs.SendMessageBatch",
        lambda params, **_: calls.append(params["Entries"]),
    )
    return calls


def bodies(entries):
    return [json.loads(entry["MessageBody"]) for entry in entries]


def fail_last_entry(sqs, *, times, sender_fault=False):
    remaining = iter(range(times))

    def fail(parsed, **_):
        if next(remaining, None) is not None:
            entry = parsed["Successful"].pop()
            parsed["Failed"] = [{"Id": entry["Id"], "Code": "Nope", "SenderFault": sender_fault}]

    sqs.meta.events.register("after-call.sqs.SendMessageBatch", fail)


@pytest.mark.parametrize(
    "queue",
    [
        "orders",
        "arn:aws:sqs:us-east-1:123456789012:orders",
        "https://sqs.us-east-1.amazonaws.com/123456789012/orders",
    ],
)
def test_an_event_reaches_a_queue_given_in_any_way(sqs, queue):
    event_id = Publisher(queue).publish(["ord_1", 2])

    (message,) = sqs.receive_message(QueueUrl="orders")["Messages"]
    assert json.loads(message["Body"]) == {"record_ids": ["ord_1", "2"], "event_id": event_id}


@pytest.mark.parametrize("one", ["ord_1", 42, uuid.UUID(int=1)])
def test_a_single_id_needs_no_list(sqs, sent, one):
    assert Publisher("orders", client=sqs).publish(one, event_id="e1") == "e1"
    assert bodies(sent[0]) == [{"record_ids": [str(one)], "event_id": "e1"}]


def test_many_events_go_in_tens_and_each_gets_its_own_id(sqs, sent):
    count = Publisher("orders", client=sqs).publish_many(("ord_1", None) for _ in range(25))

    assert (count, [len(entries) for entries in sent]) == (25, [10, 10, 5])
    assert len({body["event_id"] for entries in sent for body in bodies(entries)}) == 25


def test_only_a_failed_entry_is_retried_and_it_keeps_its_event_id(sqs, sent):
    fail_last_entry(sqs, times=2)
    pauses = []

    Publisher("orders", client=sqs, sleep=pauses.append).publish_many([("a", None), ("b", None)])

    assert bodies(sent[1]) == bodies(sent[2]) == bodies(sent[0][1:])
    assert pauses == [0.1, 0.4]


@pytest.mark.parametrize(("sender_fault", "tries"), [(False, 5), (True, 1)])
def test_a_lasting_failure_names_the_events_to_send_again(sqs, sent, sender_fault, tries):
    fail_last_entry(sqs, times=99, sender_fault=sender_fault)

    with pytest.raises(PublishError, match="Nope") as raised:
        Publisher("orders", client=sqs, sleep=lambda _: None).publish_many(
            [("a", "e1"), ("b", "e2")]
        )

    assert (raised.value.event_ids, len(sent)) == (("e2",), tries)


def test_after_a_failure_every_event_that_was_read_is_sent_or_named(sqs, sent):
    fail_last_entry(sqs, times=1, sender_fault=True)
    events = ((n, f"e{n}") for n in range(25))

    with pytest.raises(PublishError) as raised:
        Publisher("orders", client=sqs).publish_many(events)

    assert (raised.value.event_ids, next(events)) == (("e9", "e10"), (11, "e11"))


def test_the_events_before_a_bad_one_are_sent_and_counted(sqs, sent):
    with pytest.raises(ConfigError, match="The 17 events before this one were published"):
        Publisher("orders", client=sqs).publish_many(
            (n if n != 17 else None, None) for n in range(25)
        )

    assert sum(map(len, sent)) == 17


def test_a_missing_queue_is_a_publish_error(sqs):
    with pytest.raises(PublishError, match="Could not publish to nowhere"):
        Publisher("nowhere").publish("ord_1")


def test_an_event_too_big_for_one_message_is_split_in_order(sqs, sent):
    ids = [f"{n:x<200}" for n in range(6000)]

    Publisher("orders", client=sqs).publish(ids, event_id="e")

    parts = [body for entries in sent for body in bodies(entries)]
    assert [each for body in parts for each in body["record_ids"]] == ids
    assert [body["event_id"] for body in parts] == ["e", "e/2", "e/3", "e/4"]


@pytest.mark.parametrize(
    "record_ids", [[], "", [None], 1.5, b"ab", True, [{"email": "a@b.co"}], {"id": 1}, None]
)
def test_what_cannot_be_an_id_is_refused_unquoted(sqs, sent, record_ids):
    with pytest.raises(ConfigError) as raised:
        Publisher("orders", client=sqs).publish(record_ids)

    assert sent == []
    assert "a@b.co" not in str(raised.value)


def test_fifo_groups_by_first_id_and_no_batch_repeats_a_group(sqs, sent):
    publisher = Publisher("orders.fifo", client=sqs)

    publisher.publish_many([(["a", "x"], None), ("b", None), ("a", None)])
    publisher.publish("a", group="tenant-7")
    publisher.publish("s3://bucket/with space")

    groups = [[entry["MessageGroupId"] for entry in entries] for entries in sent]
    assert groups[:3] == [["a", "b"], ["a"], ["tenant-7"]]
    assert groups[3][0].isalnum()
