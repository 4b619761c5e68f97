"""Outbox rows through the whole gateway, on the Spanner emulator and moto."""

import json

import pytest

from dagbell.contract.repairs import row_id
from tests.support.gateway import APPROVER, OPERATOR, Desk, Refusal
from tests.support.outbox import claim_all


@pytest.fixture
def desk(outbox, mocked_aws):
    return Desk(outbox=outbox.location)


def test_rows_are_counted_across_pages_and_shown_masked(desk, outbox):
    outbox.insert(*(f"e-{n}" for n in range(130)))
    outbox.insert("theirs", workflow="billing")
    outbox.bury("Ann' OR '1'='1", payload={"order_id": 7, "email": "ann@example.com"})

    everything = desk.finish(OPERATOR, "look", target="outbox")
    (dead,) = desk.finish(OPERATOR, "look", target="outbox", reasons=["no_id"], samples=5)[
        "messages"
    ]

    assert everything["reasons"] == {"waiting": 130, "no_id": 1}
    assert dead["body"] == {"email": "<e-mail address>", "order_id": "<integer>"}
    assert "Ann" not in json.dumps([dead, desk.trail()])


def test_a_release_retries_a_dead_row_and_resets_a_lease(desk, outbox):
    outbox.insert("leased")
    leases = outbox.leases()
    claim_all(leases)
    outbox.bury("dead")

    plan = desk.request("release", target="outbox", reasons=["leased", "no_id"])

    assert desk.execute(plan)["count"] == 2
    assert sorted(row.event_id for lease in claim_all(leases) for row in lease.rows) == [
        "dead",
        "leased",
    ]


def test_a_delete_needs_approval_and_skips_rows_that_have_changed_or_arrived(desk, outbox):
    outbox.bury("planned", "changed")
    plan = desk.request("delete", target="outbox", reasons=["no_id"])
    with pytest.raises(Refusal, match="waiting for approval"):
        desk.execute(plan)
    desk.execute(
        desk.request("release", APPROVER, target="outbox", ids=[row_id("orders", "changed")]),
        APPROVER,
    )
    outbox.bury("arrived")

    assert desk.execute(desk.approve(plan))["count"] == 1
    assert outbox.states().keys() == {"changed", "arrived"}
    assert {"target": "outbox", "outcome": "changed", "count": 1}.items() <= desk.trail()[
        -2
    ].items()


def test_a_row_that_changes_between_the_look_and_the_write_is_left(desk, outbox):
    outbox.bury("a")
    target = desk.services.target_of("outbox", "orders")
    items = target.take(None)
    outbox.execute("UPDATE DagbellOutbox SET DueAt = CURRENT_TIMESTAMP() WHERE TRUE")

    assert target.act("delete", items) == {items[0].id: "Changed"}
    assert outbox.statuses() == {"dead": 1}


def test_only_an_operator_of_every_workflow_sees_rows_of_any(desk, outbox):
    with pytest.raises(Refusal, match="not an operator"):
        desk.finish(OPERATOR, "look", "*", target="outbox")

    desk.services.settings.workflows.pop("billing")
    outbox.insert("a", workflow="Ann")
    (row,) = desk.finish(OPERATOR, "look", "*", target="outbox", samples=1)["messages"]
    assert row["workflow"] == "<text of 3 characters>"
