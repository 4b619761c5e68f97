"""What the gateway refuses, and what it records."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from dagbell.gateway import handler
from tests.support.gateway import APPROVER, BILLING, OPERATOR, Desk, Refusal, SlowTarget, person

HOUR = 3600


@contextmanager
def refused(desk, why):
    """The refusal changes nothing, and is the trail's last record."""
    before = desk.depths()
    with pytest.raises(Refusal, match=why):
        yield
    assert desk.depths() == before
    assert desk.trail()[-1]["outcome"] == "refused"


@pytest.fixture
def pending(desk):
    desk.add(2), desk.add(2, "no_id")
    return desk.request("delete", reasons=["expired"])


def test_a_delete_without_a_filter_is_refused(desk):
    with refused(desk, "A delete needs a filter"):
        desk.request("delete")


def test_any_delete_waits_and_the_approver_is_told_why_and_how_risky(desk, pending):
    (notice,) = desk.notices
    (listed,) = desk.call(APPROVER, "approvals")["plans"]

    for text in (
        OPERATOR,
        "The DAG is fixed",
        "2 of 4 dead letters (50%)",
        "cannot be undone",
        pending["id"],
    ):
        assert text in notice
    assert listed["samples"][0]["body"] == "ord_1"
    with refused(desk, "is waiting for approval"):
        desk.execute(pending)


def test_a_request_for_approval_must_say_why(desk):
    desk.add()
    plan = desk.finish(OPERATOR, "plan", action="delete", reasons=["expired"])

    with refused(desk, "with --why"):
        desk.call(OPERATOR, "submit", plan=plan["id"])
    with refused(desk, "take the e-mail address out"):
        desk.call(OPERATOR, "submit", plan=plan["id"], why="ann@example.com asked")
    assert "ann@" not in json.dumps(desk.trail())


def test_splitting_a_redrive_does_not_get_round_the_threshold(desk):
    ids = desk.add(5)

    states = [
        desk.request("redrive", who, ids=[each])["state"]
        for each, who in zip(ids, [OPERATOR, APPROVER] * 2, strict=False)
    ]
    desk.clock.now += 24 * HOUR

    assert states == ["approved", "approved", "approved", "pending"]
    assert desk.request("redrive", ids=ids[4:])["state"] == "approved"


@pytest.mark.parametrize(
    "who",
    [OPERATOR, person("OnCall", "someone-else"), person("Lead", "First")],
    ids=["same", "session", "role"],
)
def test_nobody_approves_their_own_request(desk, pending, who):
    with refused(desk, "Nobody approves their own request"):
        desk.approve(pending, who)


def test_nobody_submits_anothers_plan_in_order_to_approve_it(desk):
    desk.add()
    plan = desk.finish(OPERATOR, "plan", action="delete", reasons=["expired"])

    with refused(desk, "can submit this plan"):
        desk.call(APPROVER, "submit", plan=plan["id"], why="Tidying")


def test_an_approval_is_used_once(desk, pending):
    desk.execute(desk.approve(pending))

    with refused(desk, "already been carried out"):
        desk.execute(pending)


def test_a_request_and_an_approval_both_expire(desk, pending):
    late = desk.request("delete", reasons=["no_id"])
    desk.approve(pending)
    desk.clock.now += 4 * HOUR
    with pytest.raises(Refusal, match="has expired"):
        desk.execute(pending)

    desk.clock.now += 20 * HOUR
    with pytest.raises(Refusal, match="has expired"):
        desk.approve(late)
    assert desk.depths() == (0, 4)


def test_a_denied_plan_stays_denied(desk, pending):
    desk.call(APPROVER, "deny", plan=pending["id"])

    for attempt in (desk.approve, desk.execute):
        with refused(desk, "was denied"):
            attempt(pending)


def test_an_approver_approves_only_the_plan_that_they_saw(desk, pending):
    with refused(desk, "not the one that you were shown"):
        desk.approve(pending | {"fingerprint": "other"})


def test_a_plan_that_changed_after_its_approval_is_refused(desk, pending):
    desk.approve(pending)
    page = desk.services.store.read(f"page#{pending['id']}#0")
    desk.services.store.write(page, page.value | {"chosen": page.value["chosen"] + desk.add()})

    with refused(desk, "has changed since it was approved"):
        desk.execute(pending)


def test_an_approved_redrive_cannot_be_used_to_delete(desk):
    desk.add()
    plan = desk.request("redrive")

    with refused(desk, "is to redrive in orders"):
        desk.execute(plan | {"action": "delete"})


def test_of_two_racing_executions_one_is_refused(desk):
    target = SlowTarget(200, desk.clock, seconds_a_call=1)
    desk.use(target)
    plan, raced = desk.approve(desk.request("redrive")), []
    count = target.count

    def let_the_rival_in_between_reading_and_locking():
        target.count = count
        raced.append(
            desk.call(APPROVER, "execute", workflow="orders", action="redrive", plan=plan["id"])
        )
        return count()

    target.count = let_the_rival_in_between_reading_and_locking
    for _ in ("at the same moment", "while the other runs"):
        with pytest.raises(Refusal, match="busy"):
            desk.execute(plan)

    assert desk.finish(APPROVER, "continue", sweep=raced[0]["sweep"])["count"] == 200
    assert len(target.acted_on) == 200


@pytest.mark.parametrize(
    "who", [BILLING, person("Stranger", "x"), "arn:aws:iam::123456789012:user/OnCall"]
)
def test_another_workflows_operator_can_do_nothing_here(desk, pending, who):
    for attempt in (
        lambda: desk.finish(who, "look"),
        lambda: desk.request("redrive", who),
        lambda: desk.approve(pending, who),
        lambda: desk.call(who, "deny", plan=pending["id"]),
        lambda: desk.execute(pending, who),
    ):
        with refused(desk, "Your role is not an"):
            attempt()


def test_another_workflows_operator_sees_neither_its_plans_nor_its_trail(desk, pending):
    assert desk.call(BILLING, "approvals")["plans"] == desk.call(BILLING, "audit")["records"] == []
    assert desk.call(OPERATOR, "audit")["records"]


def test_a_caller_cannot_just_say_who_they_are(desk):
    response = desk.invoke(
        {"caller": OPERATOR, "body": '{"operation": "look", "workflow": "orders"}'}
    )

    assert "does not say who sent it" in response["body"]


def test_a_call_that_names_a_version_is_not_believed(desk, monkeypatch):
    monkeypatch.setattr(handler, "_services", lambda: desk.services)
    event = {
        "requestContext": {"authorizer": {"iam": {"userArn": OPERATOR}}},
        "body": '{"operation": "approvals"}',
    }
    arn = "arn:aws:lambda:us-east-1:123456789012:function:acme_gateway"

    codes = [
        handler.handler(event, SimpleNamespace(invoked_function_arn=arn + end))["statusCode"]
        for end in ("", ":$LATEST")
    ]

    assert codes == [200, 409]


def test_without_operators_one_person_needs_no_approval_but_is_still_recorded(mocked_aws):
    desk, me = Desk(enforced=False), "arn:aws:iam::123456789012:user/me"
    desk.add()

    assert desk.execute(desk.request("delete", me, reasons=["expired"]), me)["count"] == 1
    assert desk.trail()[-1]["who"] == me


def test_nothing_happens_while_the_trail_cannot_be_written(desk, pending):
    approved = desk.approve(desk.request("delete", reasons=["no_id"]))
    planned = desk.finish(OPERATOR, "plan", action="redrive", reasons=["expired"])
    desk.logs.delete_log_group(logGroupName="trail")

    for attempt in (
        lambda: desk.finish(OPERATOR, "look", samples=1),
        lambda: desk.call(OPERATOR, "submit", plan=planned["id"]),
        lambda: desk.call(APPROVER, "approvals"),
        lambda: desk.approve(pending),
        lambda: desk.execute(approved),
    ):
        with pytest.raises(Refusal, match="no_trail"):
            attempt()

    desk.logs.create_log_group(logGroupName="trail")
    assert desk.depths() == (0, 4)
    assert [plan["state"] for plan in desk.call(APPROVER, "approvals")["plans"]] == [
        "pending",
        "approved",
    ]


def test_a_trail_that_fails_half_way_stops_the_change(desk):
    desk.add(15)
    plan = desk.approve(desk.request("redrive"))

    def fail_after_the_first_handful(**_):
        if desk.depth(desk.queue):
            raise ClientError({"Error": {"Code": "Oops"}}, "PutLogEvents")

    desk.on_aws("before-call.logs.PutLogEvents", fail_after_the_first_handful)
    desk.restart()
    with pytest.raises(Refusal, match="no_trail"):
        desk.execute(plan)

    assert desk.depth(desk.queue) == desk.trail()[-1]["count"] == 10


def test_the_trail_tells_the_whole_story_without_payloads(desk):
    (message,) = desk.add(body='{"record_id": "ord_1", "email": "ann@example.com"}')

    desk.execute(desk.approve(desk.request("delete", ids=[message])))

    trail = desk.trail()
    story = [
        (each["who"], each["action"], each["outcome"], each["count"])
        for each in trail
        if each["outcome"] != "intent"
    ]
    assert story == [
        (OPERATOR, "plan", "planned", 1),
        (OPERATOR, "submit", "pending", 1),
        (APPROVER, "approve", "approved", 1),
        (OPERATOR, "execute", "started", 1),
        (OPERATOR, "execute", "changed", 1),
        (OPERATOR, "execute", "done", 1),
    ]
    assert trail[-3]["items"] == [message]
    assert "ord_1" not in json.dumps(trail)
    assert "ann@" not in json.dumps(trail)


@pytest.mark.parametrize(
    "fields",
    [
        {"workflow": "a b"},
        {"ids": [""]},
        {"ids": ["4111111111111111"]},
        {"ids": "abc"},
        {"reasons": [1]},
        {"older_than": -1},
        {"why": "\x1b[2J"},
        {"workflow": "nowhere"},
    ],
)
def test_a_malformed_request_is_refused(desk, fields):
    with refused(desk, "bad_request"):
        desk.call(OPERATOR, "look", **{"workflow": "orders"} | fields)
