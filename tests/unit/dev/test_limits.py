"""The fakes of DynamoDB and SQS refuse, delay and forget what the real services do."""

import random
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from fakes.dynamodb import FakeDynamoDB
from fakes.sqs import FakeSqs

DAY = 86_400


@pytest.fixture
def time():
    return SimpleNamespace(now=1000.0)


@pytest.fixture
def dynamodb(time):
    service = FakeDynamoDB(lambda: time.now)
    service.add_table("t", ("open", "closes_at"))
    return service


@pytest.fixture
def sqs(time):
    return FakeSqs(lambda: time.now, random.Random(1))


def key(name):
    return {"key": {"S": name}}


def put(name, kilobytes=0, **numbers):
    fields = {field: {"N": str(value)} for field, value in numbers.items()}
    item = key(name) | {"text": {"S": "x" * kilobytes * 1024}} | fields
    return {"TableName": "t", "Item": item}


def transact(dynamodb, *puts):
    dynamodb.transact_write_items(TransactItems=[{"Put": each} for each in puts])


def reasons_in(raised):
    return [each["Code"] for each in raised.value.response["CancellationReasons"]]


def test_a_batch_of_inserts_takes_25_and_refuses_each_existing_key_by_itself(dynamodb):
    def insert(*names):
        statement = "INSERT INTO \"t\" VALUE {'key': ?}"
        statements = [{"Statement": statement, "Parameters": [{"S": each}]} for each in names]
        return dynamodb.batch_execute_statement(Statements=statements)["Responses"]

    assert insert("a") == [{}]
    assert insert("a", "b") == [{"Error": {"Code": "DuplicateItem"}}, {}]
    assert dynamodb.write_units == 3
    with pytest.raises(ClientError, match="1 to 25 different"):
        insert(*map(str, range(26)))


def test_an_item_holds_400_kb(dynamodb):
    dynamodb.put_item(**put("a", 399))

    with pytest.raises(ClientError, match="over 400 kB"):
        dynamodb.put_item(**put("b", 400))


@pytest.mark.parametrize(
    ("puts", "complaint"),
    [
        ([put(str(number)) for number in range(101)], "1 to 100 different"),
        ([put("a"), put("a")], "1 to 100 different"),
        ([put(str(number), 390) for number in range(11)], "over 4 MB"),
    ],
)
def test_a_transaction_has_its_limits(dynamodb, puts, complaint):
    with pytest.raises(ClientError, match=complaint):
        transact(dynamodb, *puts)

    assert not dynamodb.tables["t"].items


def test_one_item_takes_1000_write_units_a_second_and_a_transaction_pays_double(dynamodb, time):
    transact(dynamodb, put("a", 299))
    time.now += 0.1

    with pytest.raises(ClientError) as raised:
        transact(dynamodb, put("a", 299), put("b"))
    assert reasons_in(raised) == ["ThrottlingError", "None"]
    assert dynamodb.tables["t"].items.keys() == {"a"}

    time.now += 1
    transact(dynamodb, put("a", 299), put("b"))


def test_a_transaction_shuts_other_writers_out_while_it_lasts(dynamodb):
    transact(dynamodb, put("a"))

    with pytest.raises(dynamodb.exceptions.TransactionConflictException):
        dynamodb.put_item(**put("a"))


def test_a_batch_leaves_large_and_throttled_items_unprocessed(dynamodb):
    for name in "abcde":
        dynamodb.put_item(**put(name, 390))
    dynamodb.throttles_read = lambda name: name == "e"

    asked = {"t": {"Keys": [key(name) for name in "abcde"], "ConsistentRead": True}}
    reply = dynamodb.batch_get_item(RequestItems=asked)

    assert len(reply["Responses"]["t"]) == 3
    assert reply["UnprocessedKeys"]["t"]["Keys"] == [key("e"), key("a")]


def test_the_index_and_a_weak_read_lag(dynamodb, time):
    def seen():
        indexed = dynamodb.scan(TableName="t", IndexName="open")["Items"]
        return bool(indexed), "Item" in dynamodb.get_item(TableName="t", Key=key("a"))

    dynamodb.put_item(**put("a", closes_at=5))
    assert seen() == (False, False)

    time.now += 1
    assert seen() == (True, True)


def test_an_item_expires_days_late(dynamodb, time):
    dynamodb.put_item(**put("a", expires_at=1001))

    time.now += DAY
    assert dynamodb.get_item(TableName="t", Key=key("a"))

    time.now += 2 * DAY
    assert not dynamodb.get_item(TableName="t", Key=key("a"), ConsistentRead=True)


def test_a_larger_call_takes_longer(dynamodb):
    dynamodb.put_item(**put("a"))
    small = dynamodb.seconds_of_last_call
    dynamodb.put_item(**put("b", 399))

    assert dynamodb.seconds_of_last_call > 3 * small


def test_a_message_and_a_batch_have_their_sizes(sqs):
    def send(*sizes):
        entries = [{"Id": str(n), "MessageBody": "x" * size} for n, size in enumerate(sizes)]
        return sqs.send_message_batch(QueueUrl="q", Entries=entries)

    sqs.add_queue("q", max_message_bytes=1000)

    assert [each["Id"] for each in send(1000, 1001)["Failed"]] == ["1"]
    with pytest.raises(sqs.exceptions.BatchRequestTooLong):
        send(600_000, 600_000)
    with pytest.raises(sqs.exceptions.TooManyEntriesInBatchRequest):
        send(*[1] * 11)


def test_a_message_is_dropped_when_its_retention_ends(sqs, time):
    queue = sqs.add_queue("q")
    queue.send("a")
    time.now += 14 * DAY

    assert queue.receive(10) == []


def test_a_stale_receipt_deletes_and_hides_nothing(sqs, time):
    queue = sqs.add_queue("q")
    queue.send("a")
    stale = queue.receive(1)[0].receipt
    time.now += 31
    queue.receive(1)

    queue.delete(stale)

    assert queue.messages
    assert queue.hide(stale, 5) == "ReceiptHandleIsInvalid"


def test_a_message_stays_hidden_for_at_most_12_hours_from_its_receive(sqs, time):
    queue = sqs.add_queue("q")
    queue.send("a")
    receipt = queue.receive(1)[0].receipt
    time.now += 10

    assert queue.hide(receipt, 12 * 3600) == "InvalidParameterValue"
    assert queue.hide(receipt, 12 * 3600 - 10) is None


def test_nothing_is_received_at_the_limit_of_messages_in_flight(sqs):
    queue = sqs.add_queue("q", max_in_flight=2)
    for body in "abc":
        queue.send(body)

    assert [len(queue.receive(10)) for _ in range(2)] == [2, 0]
