"""DynamoDB's ledger and the one that the simulations use behave alike."""

import boto3
import pytest

from dagbell.core.deadline import Deadline
from dagbell.core.runs import Run
from dagbell.trigger.delivery.ledger import Claim, DynamoLedger, Fate
from fakes.ledger import MemoryLedger
from tests.support.harness import create_ledger_table

DAY = 86_400


def clock():
    return 1000


@pytest.fixture(params=["dynamodb", "memory"])
def ledger(request, mocked_aws):
    if request.param == "memory":
        return MemoryLedger(clock)
    deadline = Deadline(clock)
    deadline.set(60)
    return DynamoLedger(boto3.client("dynamodb"), create_ledger_table(), deadline, clock)


def test_a_claim_is_won_only_from_the_holder_that_was_seen(ledger):
    assert ledger.claim("p1", {"a": None, "b": None}) == {"a", "b"}
    assert ledger.claim("p2", {"a": None, "b": "p1", "c": None}) == {"b", "c"}
    assert ledger.claim("p3", {"b": "p1"}) == set()

    assert ledger.claims(["a", "b", "z"]) == {"a": Claim("p1", 1000), "b": Claim("p2", 1000)}


def test_the_first_seal_and_the_first_fate_stand(ledger):
    members = [Run("a", ("1", "é"))]
    assert (ledger.members("p1"), ledger.fate("p1")) == (None, None)

    assert [ledger.seal("p1", members), ledger.seal("p1", []), ledger.members("p1")] == [
        members
    ] * 3
    assert [ledger.seal("p2", []), ledger.seal("p2", members), ledger.members("p2")] == [[]] * 3
    assert [
        ledger.decide("p1", Fate.SPLIT),
        ledger.decide("p1", Fate.DELIVERED),
        ledger.fate("p1"),
    ] == [Fate.SPLIT] * 3


@pytest.mark.parametrize("ledger", ["dynamodb"], indirect=True)
def test_claims_outlive_both_queues_and_packs_outlive_claims(ledger):
    ledger.claim("p1", {"a": None})
    ledger.seal("p1", [])
    ledger.decide("p1", Fate.SPLIT)

    items = boto3.client("dynamodb").scan(TableName="ledger")["Items"]
    days = {item["key"]["S"]: (int(item["expires_at"]["N"]) - 1000) / DAY for item in items}
    assert 28 < days["claim#a"] < days["pack#p1"] == days["fate#p1"]
