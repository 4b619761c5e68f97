"""The gateway's plans, sweeps and audit records."""

from contextlib import suppress

from botocore.exceptions import EndpointConnectionError

from tests.released.stages import START, saved_desk
from tests.support.gateway import APPROVER, OPERATOR, Desk, Refusal


def _desk(letters):
    desk = Desk()
    desk.clock.now = START
    return desk, desk.add(letters)


def _end_steps_early(desk):
    def wait(**_):
        desk.clock.now += 9

    desk.on_aws("after-call.sqs.ReceiveMessage", wait)
    desk.restart()


def plans(make_trigger):
    """One in each state. Only the one that is done went without approval, and it took two."""
    desk, letters = _desk(6)
    done = desk.request("redrive", ids=letters[:2])
    desk.execute(done)
    planned = desk.finish(OPERATOR, "plan", action="delete", ids=letters[2:3])
    pending, approved, denied = (desk.request("delete", ids=[each]) for each in letters[3:])
    desk.approve(approved)
    desk.call(APPROVER, "deny", plan=denied["id"])
    return saved_desk(
        desk, planned=planned, pending=pending, approved=approved, denied=denied, done=done
    )


def planning_half_done(make_trigger):
    desk, _ = _desk(12)
    _end_steps_early(desk)
    return saved_desk(desk, step=desk.call(OPERATOR, "plan", workflow="orders", action="redrive"))


def redrive_half_done(make_trigger):
    desk, _ = _desk(12)
    plan = desk.request("redrive")
    desk.approve(plan)
    _end_steps_early(desk)
    step = desk.call(OPERATOR, "execute", workflow="orders", action="redrive", plan=plan["id"])
    return saved_desk(desk, step=step)


def redrive_interrupted(make_trigger):
    """SQS could not be reached for its only batch."""

    def fail(**_):
        raise EndpointConnectionError(endpoint_url="sqs")

    desk, _ = _desk(2)
    plan = desk.request("redrive")
    desk.on_aws("before-call.sqs.SendMessageBatch", fail)
    desk.restart()
    with suppress(Refusal):
        desk.execute(plan)
    return saved_desk(desk, plan=plan)
