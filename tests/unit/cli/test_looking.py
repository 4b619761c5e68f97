"""A role with the manual's policy for looking can look, and cannot start or clear a run."""

import json
from pathlib import Path

import pytest

from dagbell.contract.questions import WATCH, Question, event_for
from dagbell.core.errors import DagbellError
from dagbell.reading.shaping import Shaping
from dagbell.trigger import handler
from tests.support.examples import blocks
from tests.support.harness import context
from tests.support.iam.account import Account
from tests.support.iam.cli_page import BY_NAME, LISTED, PAGE, listed_for_case
from tests.support.iam.needs import Need
from tests.support.iam.simulator import ALLOWED, running_simulator

DAY = "2025-06-01"
LOOKS = ["doctor", "status", f"trace {DAY}", "windows orders", "runs orders"]
LOOKS += ["reconcile orders --file ids.txt"]


@pytest.fixture
def on_call(make_on_call, monkeypatch):
    """It has a failed run. Lambda's entry point gets each call, with the ARN that was invoked."""
    on_call = make_on_call(shaping=Shaping(logical_date="{id}"))
    on_call.receive(DAY)
    on_call.execute(failing=[DAY])
    Path("ids.txt").write_text(DAY)
    monkeypatch.setattr(handler, "_trigger", lambda: on_call.trigger.function)
    on_call.invoked, on_call.refusals = [], {}

    def before_call(client, operation, fields):
        if operation == "Invoke":
            on_call.invoked.append(name := fields["FunctionName"])
            if code := on_call.refusals.get(name):
                raise client.exceptions.from_code(code)({"Error": {"Code": code}}, operation)

    def call(event):
        return handler.handler(event, context(function=on_call.invoked[-1]))

    on_call.before_call, on_call.trigger.call = before_call, call
    return on_call


def states(on_call):
    return [run["state"] for run in on_call.dag.runs.values()]


@pytest.mark.parametrize("line", LOOKS)
def test_the_alias_alone_shows_what_the_function_shows(on_call, line):
    usual = on_call(*line.split())
    assert set(on_call.invoked) == {"acme-orders"}
    on_call.invoked, on_call.refusals = [], {"acme-orders": "AccessDeniedException"}

    shown = on_call(*line.split())

    assert (shown.exit_code, shown.output) == (usual.exit_code, usual.output)
    assert on_call.invoked[-1] == "acme-orders:look"
    assert states(on_call) == ["failed"]


def test_a_replay_that_would_clear_a_run_names_the_denial(on_call):
    on_call.refusals = {"acme-orders": "AccessDeniedException"}

    result = on_call("replay", "orders", "--failed", "--as", "fix", "--yes")

    assert (result.exit_code, states(on_call)) == (1, ["failed"])
    assert "may not call Invoke" in result.stderr


def test_an_older_stack_is_named_as_lacking_the_alias(on_call):
    on_call.refusals = {
        "acme-orders": "AccessDeniedException",
        "acme-orders:look": "ResourceNotFoundException",
    }

    assert "no function acme-orders:look" in on_call("runs", "orders").stderr


def test_the_alias_refuses_a_batch_the_watch_a_rerun_and_what_it_does_not_know(on_call):
    (run_id,) = on_call.dag.runs
    batch = {"Records": [on_call.trigger.message("2025-06-02")]}
    rerun = event_for(Question.RERUN, name="fix", run_id=run_id, ended_at=on_call.clock.now)
    on_call.airflow.requests.clear()

    for event in (batch, {"dagbell": WATCH}, rerun, batch | {"dagbell": "new"}):
        with pytest.raises(DagbellError, match="only what changes nothing"):
            handler.handler(event, context(function="acme-orders:look"))

    assert not on_call.airflow.requests
    handler.handler(batch, context())
    assert states(on_call) == ["failed", "queued"]


def test_the_manuals_policy_has_what_looking_needs_and_cannot_invoke_the_function_itself():
    (policy,) = map(json.loads, blocks("json", PAGE))
    listed = listed_for_case(BY_NAME).union(*(LISTED[line.split()[0]] for line in LOOKS))
    actions = (each["Action"] for each in policy["Statement"])
    function = "arn:aws:lambda:us-east-1:123456789012:function:acme-orders"

    with running_simulator() as simulate:
        account, role = Account("123456789012", simulate), "arn:aws:iam::123456789012:role/Looker"
        may_invoke = [
            account.decide(role, Need("lambda:InvokeFunction", function + end), [policy]) == ALLOWED
            for end in (":look", "", ":$LATEST")
        ]

    assert {a for each in actions for a in ([each] if isinstance(each, str) else each)} == listed
    assert may_invoke == [True, False, False]
