"""DynamoDB's ledger and the one that the simulations use behave alike."""

import boto3
import pytest

from dagbell.core.runs import Run
from dagbell.core.timing import Deadline
from dagbell.trigger.delivery.packed.ledger import Claim, DynamoLedger, Fate, Seal, State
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


def test_the_first_seal_stands(ledger):
    members = [Run("a", ("1", "é"))]
    assert (ledger.seal_of("p1"), ledger.fate("p1")) == (None, None)

    first = [ledger.seal("p1", members), ledger.seal("p1", []), ledger.seal_of("p1")]
    second = [ledger.seal("p2", []), ledger.seal("p2", members), ledger.seal_of("p2")]
    assert (first, second) == ([Seal(members)] * 3, [Seal([])] * 3)


DELIVERED, REFUSED, SPLIT = map(Fate, (State.DELIVERED, State.REFUSED, State.SPLIT))
NARROWED, CLOSED = Fate(State.NARROWED, smallest_offer=4), Fate(State.CLOSED, carried=(0, 2))


@pytest.mark.parametrize(
    ("first", "second", "stands"),
    [
        (DELIVERED, NARROWED, DELIVERED),
        (SPLIT, NARROWED, SPLIT),
        (CLOSED, Fate(State.CLOSED, carried=(1,)), CLOSED),
        (NARROWED, DELIVERED, NARROWED),
        (NARROWED, CLOSED, CLOSED),
        (REFUSED, DELIVERED, DELIVERED),
    ],
)
def test_what_a_run_holds_is_decided_once_and_never_assumed_after_narrowing(
    ledger, first, second, stands
):
    ledger.decide("p1", first)

    assert ledger.decide("p1", second) == ledger.fate("p1") == stands


def test_an_offer_is_found_by_its_record_ids(ledger):
    ledger.note_offer("p1", ("a", "b"), (0, 3))

    assert (ledger.offer("p1", ["a", "b"]), ledger.offer("p1", ["a"])) == ((0, 3), None)


@pytest.mark.parametrize("ledger", ["dynamodb"], indirect=True)
def test_claims_outlive_both_queues_and_packs_outlive_claims(ledger):
    ledger.claim("p1", {"a": None})
    ledger.seal("p1", [])
    ledger.decide("p1", Fate(State.DELIVERED))

    items = boto3.client("dynamodb").scan(TableName="ledger")["Items"]
    days = {item["key"]["S"]: (int(item["expires_at"]["N"]) - 1000) / DAY for item in items}
    assert 28 < days["claim#a"] < days["pack#p1"] == days["fate#p1"]
