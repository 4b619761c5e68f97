"""The repair commands, through a local function URL in front of the whole gateway."""

import csv
import json
import time
import uuid

import pytest

from dagbell_cli.repair.client import Gateway


@pytest.fixture
def run(desk, dagbell):
    with desk.command_line() as run:
        yield run


def test_list_and_show_explain_a_dead_letter_without_its_content(desk, run):
    (message,) = desk.add(
        1, "no_id", '{"order_id": 7, "email": "ann@example.com", "[red]": "\\u001b[2J"}'
    )

    listed, shown = run("dlq list orders").stdout, run(f"dlq show orders {message}").stdout

    assert "1 of 1 dead letter" in listed
    assert message in listed
    assert '"email": "<e-mail address>"' in shown
    assert "no_id: The message holds no record ID" in shown
    assert not any(text in listed + shown for text in ("ann@", "[red]", "\x1b"))


@pytest.mark.parametrize(
    ("command", "code", "sentence"),
    [
        ("dlq redrive orders --dry-run", 0, "redrive 2 dead letters of orders"),
        ("dlq redrive orders --reason expired --reason no_id --dry-run", 0, "= expired or no_id"),
        ("dlq redrive orders", 2, "add --yes"),
        ("dlq redrive orders --reason no_id --yes", 0, "No dead letter matches"),
        ("dlq redrive orders --reason expird --yes", 2, "--reason expird is not one of"),
        ("dlq delete orders --yes", 2, "A delete needs a filter"),
        ("dlq delete orders --older-than 0d --yes", 2, "must be a length of time"),
        (["dlq", "delete", "orders", "--message", "", "--yes"], 2, "none empty"),
        (["outbox", "sql", "SELECT * FROM DagbellOutbox"], 2, "has no outbox"),
        ("outbox sql", 2, "Give a statement in quotes"),
        ("dlq delete orders --plan abc", 1, "There is no such plan"),
        (f"dlq show orders {uuid.UUID(int=0)}", 1, "has no dead letter"),
    ],
)
def test_trying_or_slipping_changes_nothing(desk, run, command, code, sentence):
    desk.add(2)

    result = run(command)

    assert (result.exit_code, desk.depths()) == (code, (0, 2))
    assert sentence in result.output


def test_a_small_redrive_shows_its_plan_and_goes_ahead(desk, run):
    desk.add(2)

    output = run("dlq redrive orders --yes").stdout

    assert output.index("2 of 2 dead letters (100%)") < output.index("Redrove 2 of 2.")
    assert desk.depths() == (2, 0)


def test_a_delete_goes_through_a_second_person_and_into_the_export(desk, run):
    desk.add(2)
    plan = json.loads(run("dlq delete orders --reason expired --why =1+1 --yes --json").stdout)[
        "id"
    ]

    assert "delete 2 in orders" in run("approvals list", "approver").stdout
    assert run(f"approvals approve {plan} --yes").exit_code == 1
    assert "It cannot be undone" in run(f"approvals approve {plan} --yes", "approver").stdout
    assert "Deleted 2 of 2." in run(f"dlq delete orders --plan {plan}").stdout

    rows = list(csv.DictReader(run(f"audit --plan {plan} --who oncall --csv").stdout.splitlines()))
    assert [row["outcome"] for row in rows if row["outcome"] != "intent"] == [
        "planned",
        "pending",
        "refused",
        "started",
        "changed",
        "done",
    ]
    assert {row["why"] for row in rows} == {"", "'=1+1"}


@pytest.mark.parametrize(
    ("decision", "sentence", "is_open"),
    [
        ("approve {} --yes", "has already been carried out", False),
        ("deny {}", "was denied", False),
        ("approve {} --dry-run", "is waiting for approval", True),
    ],
)
def test_only_an_open_plan_is_said_to_carry_on(desk, run, decision, sentence, is_open):
    desk.add(1)
    plan = json.loads(run("dlq delete orders --reason expired --why Old --yes --json").stdout)["id"]
    run(f"approvals {decision.format(plan)}", "approver")
    run(f"dlq delete orders --plan {plan}")

    result = run(f"dlq delete orders --plan {plan}")

    assert (result.exit_code, "carries on" in result.stderr) == (1, is_open)
    assert sentence in result.stderr


def test_nor_is_a_request_that_has_expired_or_a_plan_that_is_gone(desk, run):
    desk.add(1)
    plan = json.loads(run("dlq delete orders --reason expired --why Old --yes --json").stdout)["id"]
    desk.clock.now += 25 * 3600

    assert run(f"dlq delete orders --plan {plan}").stderr.endswith("expired. Make a new plan.\n")
    assert run("dlq delete orders --plan abc").stderr.endswith("`dagbell approvals list`.\n")


def test_a_workflows_audit_has_the_changes_that_named_no_workflow(run, monkeypatch):
    records = [{"action": "execute", "workflow": each} for each in ("orders", "*", "billing")]
    monkeypatch.setattr(Gateway, "records", lambda *_: [*records, {"action": "audit"}])

    found = json.loads(run("audit --workflow orders --json").stdout)["records"]

    assert found == records[:2]


def test_a_caller_whom_lambda_turns_away_is_told_what_to_do(run):
    assert "add your role to [operators]" in run("dlq list orders", "stranger").stderr


def test_a_record_of_the_first_format_can_still_be_read(desk, run):
    """Never edit this record: users keep their trails for good."""
    stored = (
        '{"format": 1, "at": "2026-12-25T10:00:00.000+00:00", "who": "arn:aws:sts::123456789012:'
        'assumed-role/OnCall/first", "action": "execute", "workflow": "orders", "change": "delete",'
        ' "plan": "0a1b2c3d4e5f", "count": 2, "outcome": "done", "failures": {}}'
    )
    place = {"logGroupName": "trail", "logStreamName": "old"}
    desk.logs.create_log_stream(**place)
    desk.logs.put_log_events(
        **place, logEvents=[{"timestamp": int(time.time() * 1000), "message": stored}]
    )

    assert json.loads(run("audit --action delete --json").stdout)["records"] == [json.loads(stored)]
    assert "OnCall/first" in run("audit --workflow orders").stdout
