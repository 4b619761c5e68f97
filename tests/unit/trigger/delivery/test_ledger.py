"""The claims and the packs' items, on moto."""

from dataclasses import replace
from functools import cache, partial
from itertools import count

import boto3
import pytest

from dagbell.core.deferrals import DeferError
from dagbell.core.runs import Run
from dagbell.core.timing import Deadline
from dagbell.trigger.common.dynamodb import Table
from dagbell.trigger.delivery.claims import Claim, read_claims, take_claims
from dagbell.trigger.delivery.packed.ledger import PackLedger
from dagbell.trigger.delivery.packed.pack import Fate, Pack, State
from fakes.dynamodb import FakeDynamoDB
from tests.support.harness import create_ledger_table

DAY = 86_400


def clock():
    return 1000


@pytest.fixture
def table(mocked_aws):
    deadline = Deadline(clock)
    deadline.set(60)
    return Table(cache(partial(boto3.client, "dynamodb")), create_ledger_table(), deadline, clock)


@pytest.fixture
def ledger(table):
    return PackLedger(table)


def test_a_claim_is_won_only_from_the_holder_that_was_seen(table):
    assert take_claims(table, "p1", {"a": None, "b": None}) == {"a", "b"}
    assert take_claims(table, "p2", {"a": None, "b": "p1", "c": None}) == {"b", "c"}
    assert take_claims(table, "p3", {"b": "p1"}) == set()

    assert read_claims(table, ["a", "b", "z"]) == {"a": Claim("p1", 1000), "b": Claim("p2", 1000)}


@pytest.mark.parametrize("holder", [None, "p1"], ids=["a new claim", "a takeover"])
def test_one_claim_that_is_always_throttled_costs_no_other(table, holder):
    dynamodb = FakeDynamoDB(count().__next__)
    dynamodb.add_table(table.name)
    table = replace(table, client=lambda: dynamodb, sleep=lambda _: None)
    take_claims(table, "p1", dict.fromkeys(["old", "hot"] if holder else ["old"]))
    others = dict.fromkeys(map(str, range(25))) | ({} if holder else {"old": "p1"})
    dynamodb.throttles_write = "claim#hot".__eq__

    assert take_claims(table, "p2", others | {"hot": holder}) == others.keys()
    with pytest.raises(DeferError, match="ledger_unavailable"):
        take_claims(table, "p3", {"hot": holder})


def test_the_first_seal_stands(ledger):
    members = [Run("a", ("1", "é"))]
    assert (ledger.sealed("p1"), ledger.fate("p1")) == (None, None)

    first = [ledger.seal("p1", members), ledger.seal("p1", []), ledger.sealed("p1")]
    second = [ledger.seal("p2", []), ledger.seal("p2", members), ledger.sealed("p2")]
    assert (first, second) == ([Pack("p1", members)] * 3, [Pack("p2", [])] * 3)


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
    pack = Pack("p1", [Run(key, (key.upper(),)) for key in "abcd"])

    ledger.note_offer(pack, ["a", "d"])

    assert (ledger.offer(pack, ["A", "D"]), ledger.offer(pack, ["A"])) == ((0, 3), None)


def test_claims_outlive_both_queues_and_packs_outlive_claims(ledger):
    take_claims(ledger.table, "p1", {"a": None})
    ledger.seal("p1", [])
    ledger.decide("p1", Fate(State.DELIVERED))

    items = boto3.client("dynamodb").scan(TableName="ledger")["Items"]
    days = {item["key"]["S"]: (int(item["expires_at"]["N"]) - 1000) / DAY for item in items}
    assert 28 < days["claim#a"] < days["pack#p1"] == days["fate#p1"]
