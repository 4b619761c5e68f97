"""Looking loses nothing, and a change touches exactly what was planned."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from dagbell.sqs.dead_letters import MAX_QUEUED_BYTES
from tests.support.gateway import APPROVER, OPERATOR, Desk, Refusal, SlowTarget


def received(desk):
    return desk.sqs.receive_message(
        QueueUrl=desk.queue,
        MaxNumberOfMessages=10,
        MessageAttributeNames=["All"],
        MessageSystemAttributeNames=["All"],
    )["Messages"]


def test_looking_counts_by_reason_and_hides_nothing_from_the_next_look(desk):
    (
        desk.add(12),
        desk.add(2, "unreadable", "{"),
        desk.add(1, None),
        desk.add(1, None, ERROR_CODE="KMS"),
    )

    first, second = (desk.finish(OPERATOR, "look", samples=3) for _ in range(2))

    assert (
        first["reasons"]
        == second["reasons"]
        == {"expired": 12, "unreadable": 2, "max_receives": 1, "undelivered": 1}
    )
    assert (len(first["messages"]), first["unseen"], desk.depths()) == (3, 0, (0, 16))


def test_messages_that_somebody_else_holds_are_reported_as_unseen(desk):
    desk.add(3)
    desk.sqs.receive_message(QueueUrl=desk.dlq, VisibilityTimeout=600)

    found = desk.finish(OPERATOR, "look")

    assert (found["count"], found["unseen"]) == (2, 1)


@pytest.mark.parametrize(
    ("selection", "count"),
    [
        ({"reasons": ["no_id"]}, 2),
        ({"older_than": 60}, 3),
        ({"older_than": 7200}, 0),
        ({"newer_than": 60}, 0),
    ],
)
def test_filters_select(desk, selection, count):
    desk.add(1), desk.add(2, "no_id")
    desk.clock.now += 3600

    assert desk.finish(OPERATOR, "plan", action="delete", **selection)["count"] == count


def test_a_redrive_moves_the_planned_messages_and_none_that_came_later(desk):
    desk.add(2), desk.add(1, "no_id")
    plan = desk.request("redrive", reasons=["expired"])
    desk.add(1)

    assert desk.execute(plan)["count"] == 2
    assert desk.depths() == (2, 2)


def test_a_delete_by_message_removes_only_that_one(desk):
    wanted, other = desk.add(2)

    desk.execute(desk.approve(desk.request("delete", ids=[wanted])))

    assert [each["id"] for each in desk.finish(OPERATOR, "look", samples=5)["messages"]] == [other]
    assert desk.depths() == (0, 1)


def test_a_redrive_keeps_the_identity_and_sheds_the_reason(desk):
    desk.add(trace="t", **{"dagbell.message_id": "first"})
    (moved_by_sqs,) = desk.add(reason=None, **{f"a{n}": "x" for n in range(10)})

    desk.execute(desk.request("redrive"))

    ours, theirs = (message["MessageAttributes"] for message in received(desk))
    assert {name: each["StringValue"] for name, each in ours.items()} == {
        "trace": "t",
        "dagbell.message_id": "first",
    }
    assert theirs["dagbell.message_id"]["StringValue"] == moved_by_sqs
    assert "dagbell.attributes" in theirs


def test_a_fifo_redrive_within_five_minutes_arrives_in_its_group(mocked_aws):
    desk = Desk(fifo=True)
    desk.sqs.send_message(
        QueueUrl=desk.queue,
        MessageBody="ord_1",
        MessageGroupId="other",
        MessageDeduplicationId="k0",
    )
    desk.add(**{"dagbell.group": "tenant-7"})

    desk.execute(desk.request("redrive"))

    assert [message["Attributes"]["MessageGroupId"] for message in received(desk)] == [
        "other",
        "tenant-7",
    ]


@pytest.mark.parametrize("operation", ["ReceiveMessage", "SendMessageBatch", "DeleteMessageBatch"])
def test_a_redrive_that_fails_at_any_call_loses_nothing_and_can_be_run_again(desk, operation):
    desk.add(3)
    plan, errors = desk.request("redrive"), [ClientError({"Error": {"Code": "Oops"}}, operation)]

    def fail(**_):
        if errors:
            raise errors.pop()

    desk.on_aws(f"before-call.sqs.{operation}", fail)
    desk.restart()
    with pytest.raises(Refusal, match="Oops"):
        desk.execute(plan)
    desk.clock.now += 11

    assert desk.execute(plan)["complete"]
    identities = {
        each["MessageAttributes"]["dagbell.message_id"]["StringValue"] for each in received(desk)
    }
    assert (len(identities), desk.depth(desk.dlq)) == (3, 0)


def test_a_message_that_cannot_be_sent_back_stays_and_keeps_its_plan_open(desk):
    desk.add(body="x" * MAX_QUEUED_BYTES), desk.add()
    plan = desk.request("redrive")

    results = [desk.execute(plan), desk.execute(plan)]

    assert [(each["count"], each["failures"], each["complete"]) for each in results] == [
        (1, {"TooLarge": 1}, False),
        (1, {"TooLarge": 1}, False),
    ]
    assert desk.depths() == (1, 1)


def test_a_plan_stays_open_for_messages_that_were_out_of_reach(desk):
    desk.add(3)
    plan = desk.request("redrive")
    (held,) = desk.sqs.receive_message(QueueUrl=desk.dlq, VisibilityTimeout=600)["Messages"]
    assert desk.execute(plan)["complete"] is False

    desk.sqs.change_message_visibility(
        QueueUrl=desk.dlq, ReceiptHandle=held["ReceiptHandle"], VisibilityTimeout=0
    )
    assert (desk.execute(plan)["count"], desk.trail()[-1]["outcome"], desk.depths()) == (
        3,
        "done",
        (3, 0),
    )


def test_a_half_done_plan_shows_in_the_trail_and_can_be_stopped(desk):
    target = SlowTarget(200, desk.clock, seconds_a_call=1)
    desk.use(target)
    plan = desk.approve(desk.request("redrive"))
    step = desk.call(OPERATOR, "execute", workflow="orders", action="redrive", plan=plan["id"])
    assert (desk.trail()[-1]["outcome"], desk.trail()[-1]["count"]) == ("progress", 80)

    desk.call(APPROVER, "deny", plan=plan["id"])
    with pytest.raises(Refusal, match="was denied"):
        desk.finish(OPERATOR, "continue", sweep=step["sweep"])
    assert len(target.acted_on) == 80


def test_ten_thousand_are_planned_and_redriven_over_many_invocations(desk):
    target = SlowTarget(10_000, desk.clock, seconds_a_call=0.05)
    desk.use(target)
    desk.services = replace(
        desk.services, trail=SimpleNamespace(record=lambda _: None)
    )  # moto is slow at it.

    plan = desk.approve(desk.request("redrive"))
    assert (plan["count"], len(target.ready)) == (10_000, 10_000)
    assert desk.steps > 5

    assert desk.execute(plan)["complete"]
    assert len(set(target.acted_on)) == len(target.acted_on) == 10_000


def test_what_an_interrupted_look_holds_is_released_by_the_next(desk):
    desk.use(SlowTarget(300, desk.clock, seconds_a_call=1))
    abandoned = desk.call(OPERATOR, "look", workflow="orders")
    with pytest.raises(Refusal, match="busy"):
        desk.finish(APPROVER, "look")

    desk.clock.now += 11
    assert desk.finish(APPROVER, "look")["count"] == 300
    with pytest.raises(Refusal, match="another took over"):
        desk.call(OPERATOR, "continue", workflow="orders", sweep=abandoned["sweep"])
