"""A plan's count is true after any fault, and its cost grows in proportion to its size."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from dagbell.gateway.common.items import Item
from dagbell.gateway.common.store import Document, Store
from dagbell.gateway.common.trail import TrailError
from dagbell.gateway.planning.plans import fingerprint
from dagbell.gateway.planning.progress import Progress
from tests.support.gateway import APPROVER, OPERATOR, Refusal, SlowTarget

LOST = ClientError({"Error": {"Code": "Oops"}}, "Any")


class Killed(BaseException):
    pass


class MemoryTable:
    """DynamoDB without its conditions, which is enough for one caller at a time."""

    exceptions = SimpleNamespace(ConditionalCheckFailedException=LookupError)

    def __init__(self):
        self.items, self.calls, self.largest = {}, Counter(), 0

    def get_item(self, **request):
        self.calls["read"] += 1
        return {"Item": self.items.get(request["Key"]["key"]["S"])}

    def put_item(self, **request):
        self.calls["write"] += 1
        self.items[request["Item"]["key"]["S"]] = request["Item"]
        self.largest = max(self.largest, len(request["Item"]["value"]["S"]))


class World:
    """A desk whose store, trail and target are in memory, and can fail at any one call."""

    def __init__(self, desk, letters, seconds_a_call=1):
        self.desk, self.table, self.records = desk, MemoryTable(), []
        self.target = SlowTarget(0, desk.clock, seconds_a_call)
        self.target.ready = [f"{n:036}" for n in range(letters)]  # As long as SQS's IDs.
        self.trail = SimpleNamespace(record=self.records.append)
        self.calls_until_fault, self.fault = -1, None
        for part, names in (
            (self.table, ["get_item", "put_item"]),
            (self.target, ["count", "take", "act", "release"]),
            (self.trail, ["record"]),
        ):
            for name in names:
                error = TrailError("Oops") if part is self.trail else LOST
                setattr(part, name, self._failing(getattr(part, name), error))
        self.restart()

    def restart(self):
        self.store = Store(self.table, "store", self.desk.clock)
        self.desk.services = replace(self.desk.services, store=self.store, trail=self.trail)
        self.desk.use(self.target)

    def approved(self, action="redrive"):
        return self.desk.approve(self.desk.request(action, reasons=["expired"]))

    def state_of(self, plan):
        return self.store.read(f"plan#{plan['id']}").value

    def let_holds_lapse(self):
        self.desk.clock.now += 900
        self.target.ready += sorted(self.target.held)
        self.target.held.clear()

    def _failing(self, call, error):
        def failing(*args, **options):
            self.calls_until_fault -= 1
            if self.fault == "killed" and self.calls_until_fault < 0:
                raise Killed
            if self.calls_until_fault != -1 or not self.fault:
                return call(*args, **options)
            if self.fault == "reply lost":
                call(*args, **options)
            raise error

        return failing

    def execute_with(self, fault, calls_before, plan):
        """Returns whether the execution got as far as the fault."""
        self.fault, self.calls_until_fault = fault, calls_before
        with suppress(Refusal, Killed):
            self.desk.execute(plan)
        self.fault = None
        return self.calls_until_fault < 0

    def interrupt_first_batch(self, plan, *, after_acting):
        act = self.target.act

        def die(*args):
            if after_acting:
                act(*args)
            self.fault, self.calls_until_fault = "killed", 0
            raise Killed

        self.target.act = die
        with pytest.raises(Killed):
            self.desk.execute(plan)
        self.target.act, self.fault = act, None
        self.desk.clock.now += 61


@pytest.mark.parametrize("fault", ["refused", "reply lost", "killed"])
def test_after_a_fault_at_any_call_the_count_is_true_and_the_plan_closes(desk, fault):
    desk.services = replace(desk.services, notify=lambda *_: True)
    for calls_before in count():
        world = World(desk, 120)
        plan = world.approved()
        world.target.ready.insert(50, "unplanned")
        if not world.execute_with(fault, calls_before, plan):
            break
        world.let_holds_lapse()
        if world.state_of(plan)["state"] != "done":
            result = desk.execute(plan)
            assert (result["count"], result["gone"], result["complete"]) == (120, 0, True)

        assert (world.state_of(plan)["state"], world.state_of(plan)["changed"]) == ("done", 120)
        assert (len(world.target.acted_on), world.target.ready) == (120, ["unplanned"])
        assert [each["count"] for each in world.records if each["outcome"] == "done"][-1] == 120
    assert calls_before > 80


def test_a_killed_gateways_batch_is_finished_without_waiting_for_its_hold(desk):
    world = World(desk, 30)
    plan = world.approved()
    world.interrupt_first_batch(plan, after_acting=False)

    assert desk.execute(plan)["count"] == len(world.target.acted_on) == 30


def test_a_batch_stays_unconfirmed_while_it_could_merely_be_hidden(desk):
    world = World(desk, 30)
    plan = world.approved()
    world.interrupt_first_batch(plan, after_acting=True)
    world.target.held.add("somebody else's")

    result = desk.execute(plan)
    assert (result["count"], result["unconfirmed"], result["complete"]) == (20, 10, False)

    world.let_holds_lapse()
    assert desk.execute(plan)["count"] == 30


def test_two_plans_for_the_same_letters_each_count_their_own_and_both_close(desk):
    world = World(desk, 30)
    redrive, delete = world.approved("redrive"), world.approved("delete")
    world.interrupt_first_batch(redrive, after_acting=False)

    results = [desk.execute(delete, APPROVER), desk.execute(redrive)]

    assert [(each["count"], each["gone"]) for each in results] == [(30, 0), (0, 30)]
    assert desk.call(APPROVER, "approvals")["plans"] == []
    with pytest.raises(Refusal, match="changed 30 of 30"):
        desk.execute(delete)


def test_a_command_whose_step_failed_cannot_be_continued(desk):
    world = World(desk, 300)
    step = desk.call(OPERATOR, "plan", workflow="orders", action="redrive")
    world.fault, world.calls_until_fault = "reply lost", 5

    for why in ("Oops", "last step failed"):
        with pytest.raises(Refusal, match=why):
            desk.call(OPERATOR, "continue", workflow="orders", sweep=step["sweep"])


def test_ten_times_the_letters_take_ten_times_the_calls(desk):
    def calls(letters):
        world = World(desk, letters, seconds_a_call=0.06)
        plan = world.approved()
        assert desk.execute(plan)["count"] == len(set(world.target.acted_on)) == letters
        assert world.table.largest < 250_000
        return world.table.calls

    small, large = calls(10_000), calls(100_000)

    assert all(large[kind] <= 10 * small[kind] for kind in ("read", "write"))


def test_a_new_gateway_reads_a_large_plan_in_a_few_calls(desk):
    world = World(desk, 20_000, seconds_a_call=0.06)
    plan = world.approved()
    step = desk.call(OPERATOR, "execute", workflow="orders", action="redrive", plan=plan["id"])
    world.restart()
    world.table.calls.clear()

    desk.call(OPERATOR, "continue", workflow="orders", sweep=step["sweep"])

    assert world.table.calls["read"] <= 10


def test_a_write_that_boto3_repeats_after_a_lost_reply_succeeds(desk):
    repeats = [0]
    desk.on_aws("needs-retry.dynamodb.PutItem", lambda **_: repeats.pop() if repeats else None)
    desk.restart()

    desk.services.store.write(Document("key"), "value")

    assert (repeats, desk.services.store.read("key")) == ([], Document("key", "value", 1))


def test_a_delete_whose_reply_sqs_loses_is_counted(desk):
    desk.add(15)
    plan, errors = desk.approve(desk.request("redrive")), [LOST]

    def lose(**_):
        if errors:
            raise errors.pop()

    desk.on_aws("after-call.sqs.DeleteMessageBatch", lose)
    desk.restart()
    with pytest.raises(Refusal, match="Oops"):
        desk.execute(plan)

    assert (desk.execute(plan)["count"], desk.depths()) == (15, (15, 0))


def test_a_half_done_plan_and_its_sweep_from_0_1_0_are_finished(desk):
    """Never edit these documents' shapes: they are what 0.1.0 stored."""
    world = World(desk, 0)
    ids = [f"item-{n}" for n in range(4)]
    world.target.ready, world.target.held = ids[1:], {"unplanned"}
    now, digest = desk.clock.now, fingerprint("orders", "redrive", ids)
    stored = {
        "plan#p": {
            "id": "p", "target": "dlq", "workflow": "orders", "action": "redrive", "selection": {},
            "requester": OPERATOR, "count": 4, "total": 5, "reasons": {}, "samples": [], "pages": 2,
            "fingerprint": digest, "expires_at": now + 600, "state": "running", "changed": 1,
            "why": "", "approver": None, "approved_fingerprint": digest,
        },
        "page#p#0": {"handles": ids[:3], "chosen": ids[:3]},
        "page#p#1": {"handles": ids[3:], "chosen": ids[3:]},
        "page#s#0": {"handles": ["unplanned"], "chosen": []},
        "sweep#dlq#orders": {
            "id": "s", "owner": OPERATOR, "job": {"kind": "execute", "plan": "p"},
            "started_at": now, "total": 5, "phase": "scanning", "found_enough": False,
            "is_stepping": False, "lease_until": now, "held": ["page#s#0"], "pages": 1,
            "cursor": None,
            "tally": {"seen": 2, "count": 1, "reasons": {}, "oldest_seconds": 1, "samples": [],
                      "failures": {}},
        },
    }  # fmt: skip
    for key, value in stored.items():
        world.store.write(Document(key), value)

    assert desk.finish(OPERATOR, "continue", sweep="s")["count"] == 4
    assert (world.target.acted_on, world.target.ready) == (ids[1:], ["unplanned"])


@pytest.mark.parametrize(("action", "changed"), [("release", 1), ("delete", 0)])
def test_an_interrupted_row_with_a_new_version_was_released_but_not_deleted(desk, action, changed):
    plan = SimpleNamespace(
        id="p", target="outbox", workflow="*", action=action, count=1, changed=0, expires_at=2**40
    )
    row = Item(id="row", version="@dead1", reason="no_id", age_seconds=1, handle="", masked=dict)
    Progress(desk.services.store, plan, desk.clock).begin_batch([row])

    progress = Progress(desk.services.store, plan, desk.clock)
    progress.meet([replace(row, version="@pending2")])
    progress.confirm_the_rest()

    assert progress.changed == changed
