"""The parts of RecordArrivalSensor that need no Airflow. tests/provider runs it inside one."""

import asyncio
import time
from datetime import UTC, date, datetime, timedelta

import boto3
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from dagbell import ConfigError, DagbellError
from dagbell.contract.tables import arrival_key
from dagbell_airflow.arrivals.options import seconds_of, wanted_ids
from dagbell_airflow.arrivals.table import missing_ids, raise_if_lasting
from dagbell_airflow.arrivals.watching import watch

OUTAGE = EndpointConnectionError(endpoint_url="http://127.0.0.1")


@pytest.fixture
def dynamodb(mocked_aws):
    client = boto3.client("dynamodb")
    client.create_table(
        TableName="arrivals",
        KeySchema=[{"AttributeName": "key", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "key", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    return client


def note(dynamodb, record_id, arrived_at=100.5, expires_at=10**10):
    numbers = {"arrived_at": {"N": str(arrived_at)}, "expires_at": {"N": str(expires_at)}}
    dynamodb.put_item(TableName="arrivals", Item={"key": {"S": arrival_key(record_id)}, **numbers})


def test_more_ids_than_one_request_takes_keep_their_order(dynamodb):
    ids = [f"ord_{n}" for n in range(250)]
    for each in ids[::2]:
        note(dynamodb, each)

    assert missing_ids(dynamodb, "arrivals", ids, None) == ids[1::2]


@pytest.mark.parametrize(("since", "missing"), [(None, []), (100.5, []), (100.6, ["a"])])
def test_an_arrival_counts_from_since_until_it_expires(dynamodb, since, missing):
    note(dynamodb, "a")
    note(dynamodb, "expired", expires_at=int(time.time()) - 1)

    assert missing_ids(dynamodb, "arrivals", ["a", "expired"], since) == [*missing, "expired"]


@pytest.mark.parametrize(("times", "missing"), [(2, []), (99, ["a"])])
def test_keys_that_dynamodb_puts_off_are_asked_again(dynamodb, monkeypatch, times, missing):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    note(dynamodb, "a")
    real, throttled = dynamodb.batch_get_item, iter([True] * times)
    dynamodb.batch_get_item = lambda **request: (
        {"Responses": {}, "UnprocessedKeys": request["RequestItems"]}
        if next(throttled, False)
        else real(**request)
    )

    assert missing_ids(dynamodb, "arrivals", ["a"], None) == missing


def test_a_refusal_fails_the_task_and_an_outage_does_not(dynamodb):
    with pytest.raises(ClientError) as no_table:
        missing_ids(dynamodb, "another", ["a"], None)
    denied, throttled = (
        ClientError({"Error": {"Code": code}}, "Any")
        for code in ("AccessDenied", "ThrottlingException")
    )

    for error in (no_table.value, denied):
        with pytest.raises(DagbellError, match="readers"):
            raise_if_lasting(error)
    assert [raise_if_lasting(error) for error in (OUTAGE, throttled)] == [None, None]


@pytest.mark.parametrize(
    ("given", "ids"),
    [
        ("ord_1", ["ord_1"]),
        (42, ["42"]),
        (("b", 0, "b"), ["b", "0"]),
        ("['a', 7]", ["a", "7"]),
        ('["a"]', ["a"]),
        ("[draft]", ["[draft]"]),
        ("s3://landing/a, b.csv", ["s3://landing/a, b.csv"]),
    ],
)
def test_the_forms_of_record_id(given, ids):
    assert wanted_ids(given) == ids


@pytest.mark.parametrize(
    "given",
    ["", None, "None", [], "[]", 1.5, True, b"a", "a\n", [["a"]], {"to": "secret"}, range(10_001)],
)
def test_what_could_never_arrive_is_refused_and_not_quoted(given):
    with pytest.raises(ConfigError, match="record_id") as raised:
        wanted_ids(given)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "since",
    [
        "1970-01-02",
        "1970-01-02 01:00:00+01:00",
        "19700102T000000",
        date(1970, 1, 2),
        datetime(1970, 1, 2, tzinfo=UTC),
    ],
)
def test_the_forms_of_since(since):
    assert seconds_of(since) == 86_400


@pytest.mark.parametrize("since", ["", "None", "yesterday", timedelta(hours=1), 5])
def test_a_since_that_is_no_time_is_refused(since):
    with pytest.raises(ConfigError, match="since must be"):
        seconds_of(since)


def looks_of(monkeypatch, answers):
    """The IDs that each look was given, until the watch ended."""
    monkeypatch.setattr("dagbell_airflow.arrivals.watching._MIN_INTERVAL_SECONDS", 0)
    asked = []

    async def look(ids):
        asked.append(ids)
        if isinstance(answer := answers[len(asked) - 1], Exception):
            raise answer
        return answer

    asyncio.run(watch(look, ["a", "b"], interval=0, until=time.time() + 60))
    return asked


def test_the_watch_rides_out_brief_failures_and_asks_only_for_what_is_missing(monkeypatch):
    answers = [*[OUTAGE] * 4, ["b"], *[OUTAGE] * 4, []]

    assert looks_of(monkeypatch, answers) == [["a", "b"]] * 5 + [["b"]] * 5


def test_a_lasting_failure_is_handed_to_a_worker(monkeypatch, caplog):
    assert len(looks_of(monkeypatch, [OUTAGE] * 50)) == 5
    assert "EndpointConnectionError" in caplog.text


def test_a_look_that_hangs_does_not_put_off_the_timeout(monkeypatch):
    monkeypatch.setattr("dagbell_airflow.arrivals.watching._MIN_INTERVAL_SECONDS", 0)

    async def tasks_left():
        await watch(lambda _: asyncio.Event().wait(), ["a"], interval=0, until=time.time() + 0.05)
        await asyncio.sleep(0)
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(tasks_left()) == set()
