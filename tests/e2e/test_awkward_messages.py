"""Whatever the queue accepts reaches the dead-letter queue whole, and never harms its batch."""

import json

import pytest
from botocore.exceptions import ClientError

from dagbell.sqs.dead_letters import FOLDED_ATTRIBUTE

TEN_ATTRIBUTES = {
    **{f"text{n}": {"DataType": "String", "StringValue": f"línea\n{n}"} for n in range(8)},
    "number": {"DataType": "Number", "StringValue": "42"},
    "binary": {"DataType": "Binary", "BinaryValue": bytes(range(256))},
}


def value_of(attribute):
    return attribute.get("BinaryValue") or attribute["StringValue"].encode()


def unfold(letter):
    index, _, values = letter.attributes[FOLDED_ATTRIBUTE]["BinaryValue"].partition(b"\n")
    unfolded = {}
    for name, data_type, length in json.loads(index):
        unfolded[name], values = (data_type, values[:length]), values[length:]
    return unfolded


@pytest.fixture
def largest_size(orders):
    return int(orders.queue.attributes()["MaximumMessageSize"])


@pytest.fixture
def dead_letter_from_a_batch(orders, airflow3, new_id):
    """Sends a message between two good ones, sees those run, and returns its dead letter."""

    def send(body, **options):
        mates = [new_id(), new_id()]
        orders.queue.wait_until_drained()
        with orders.not_polling():
            orders.queue.send(mates[0])
            message_id = orders.queue.send(body, **options)
            orders.queue.send(mates[1])
        rejected = orders.wait_for_log("rejected", message_id=message_id)
        orders.queue.wait_until_drained()

        started = orders.log("started", request_id=rejected["request_id"])
        received = [airflow3.wait_for_task(orders.dag_id, line["run_id"]) for line in started]
        assert received == [[mate] for mate in mates]
        return orders.dead_letters()[message_id]

    return send


def test_the_largest_body_is_dead_lettered_whole(orders, largest_size, dead_letter_from_a_batch):
    body = '{"note": "é'.ljust(largest_size - 1, "x")  # The accent takes two bytes.
    with pytest.raises(ClientError, match="InvalidParameterValue"):
        orders.queue.send(body + "x")

    letter = dead_letter_from_a_batch(body)

    assert letter.reason == "unreadable"
    assert letter.body.encode() == body.encode()


def test_a_deeply_nested_body_is_dead_lettered_whole(dead_letter_from_a_batch):
    body = "[" * 200_000 + "]" * 200_000

    letter = dead_letter_from_a_batch(body)

    # Which of the two depends on how deep this Python's JSON parser can go.
    assert letter.reason in {"unreadable", "invalid_id"}
    assert letter.body.encode() == body.encode()


def test_ten_attributes_are_dead_lettered_whole_beside_the_reason(dead_letter_from_a_batch):
    letter = dead_letter_from_a_batch("{}", MessageAttributes=TEN_ATTRIBUTES)

    assert (letter.body, letter.reason) == ("{}", "no_id")
    assert len(letter.attributes) <= 10
    assert unfold(letter) == {
        name: (each["DataType"], value_of(each)) for name, each in TEN_ATTRIBUTES.items()
    }
