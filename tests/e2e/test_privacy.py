"""Personal data, planted on every path, reaches neither Airflow nor any log."""

import base64
import json
from dataclasses import dataclass

import pytest

import rig

ADDRESS = "grace.hopper.planted@example.com"
CARD = "4012888888881881"  # One of Visa's test numbers.
CONTROL_ADDRESS = "alan.turing.control@example.com"
CONTROL_CARD = "5105105105105100"  # One of Mastercard's.

# The second has POWERTOOLS_LOG_LEVEL=DEBUG and POWERTOOLS_LOGGER_LOG_EVENT=true.
WORKFLOWS = ["strict", "verbose"]
PLACES = ["Airflow's database", "Airflow's logs", "our logs"]


@dataclass(frozen=True)
class Planted:
    body: str
    outcome: str  # "started", or the reason for the dead letter.
    attributes: dict | None = None


def planted_messages(new_id):
    both = {"email": ADDRESS, "card": CARD, ADDRESS: int(CARD)}
    attributes = {
        "email": {"DataType": "String", "StringValue": ADDRESS},
        "card": {"DataType": "Number", "StringValue": CARD},
        f"card-{CARD}": {"DataType": "Binary", "BinaryValue": ADDRESS.encode()},
    }
    messages = {
        "beside an ID": Planted(json.dumps({"record_id": new_id(), **both}), "started"),
        "in attributes": Planted(new_id(), "started", attributes),
        "in a dead letter's attributes": Planted("{", "unreadable", attributes),
        "in a malformed body": Planted(json.dumps(both)[:-1], "unreadable"),
        "in a body with no ID": Planted(json.dumps(both), "no_id"),
        "inside the ID's place": Planted(json.dumps({"record_id": both}), "invalid_id"),
        "inside event_id": Planted(
            json.dumps({"record_id": new_id(), "event_id": both}), "invalid_event_id"
        ),
        "beside an ID that the DAG's params refuse": Planted(
            json.dumps({"record_id": new_id("inv"), **both}), "params_refused"
        ),
    }
    for value in (ADDRESS, CARD, int(CARD)):
        messages |= {
            f"{value!r} as the body": Planted(json.dumps(value), "personal_data"),
            f"{value!r} as an ID": Planted(
                json.dumps({"record_ids": [new_id(), value]}), "personal_data"
            ),
            f"{value!r} as event_id": Planted(
                json.dumps({"record_id": new_id(), "event_id": value}), "started"
            ),
        }
    return messages


def send(workflow, planted):
    return workflow.queue.send(planted.body, MessageAttributes=planted.attributes or {})


def run_ids(workflow):
    """By message ID. If a restarting Airflow answers too late, the retry logs a duplicate."""
    lines = workflow.log("started") + workflow.log("duplicate")
    return {line["message_id"]: line["run_id"] for line in lines}


def spellings(value):
    """As text, and as it would be in a URL, a binary column or a binary attribute."""
    data = value.encode()
    return [value, value.replace("@", "%40"), data.hex(), base64.b64encode(data).decode()]


def lines_with(value, text):
    wanted = spellings(value)
    return [line[:500] for line in text.splitlines() if any(each in line for each in wanted)]


@pytest.fixture(scope="module")
def workflows(stack):
    return {key: stack.workflow(key) for key in WORKFLOWS}


@pytest.fixture(scope="module")
def sent(workflows, airflow3, new_id):
    """For each workflow and path, the planted message and its ID, once all are settled."""
    sent = {
        key: {path: (each, send(workflow, each)) for path, each in planted_messages(new_id).items()}
        for key, workflow in workflows.items()
    }
    for workflow in workflows.values():
        workflow.queue.wait_until_drained()
    with airflow3.api_stopped():
        for key, workflow in workflows.items():
            body = json.dumps({"record_id": new_id(), "event_id": ADDRESS, "card": CARD})
            planted = Planted(body, "started")
            sent[key]["during an outage"] = planted, send(workflow, planted)
        for key, workflow in workflows.items():
            workflow.wait_for_log("deferred", message_id=sent[key]["during an outage"][1])
    for workflow in workflows.values():
        workflow.queue.wait_until_drained()
    return sent


@pytest.fixture(scope="module")
def texts(sent, workflows, stack, aws, airflow3):
    """All that was stored or logged, once every task has run."""
    # The control: a workflow whose id_pattern lets personal data through on purpose.
    unscreened = stack.workflow("unscreened")
    event_id = unscreened.publisher.publish([CONTROL_ADDRESS, CONTROL_CARD])
    run_id = unscreened.wait_for_log("started", event_id=event_id)["run_id"]
    airflow3.wait_for_task(unscreened.dag_id, run_id)
    for key, workflow in workflows.items():
        for planted, message_id in sent[key].values():
            if planted.outcome == "started":
                run_id = rig.wait_until(
                    lambda: run_ids(workflow).get(message_id),  # noqa: B023
                    what="the message's run to be logged",
                )
                airflow3.wait_for_task(workflow.dag_id, run_id)

    ours = [each.log_text() for each in (unscreened, *workflows.values())]
    # The emulator's own log is where a function's uncaught error would be.
    ours.append(aws.log.read_text(encoding="utf-8", errors="replace"))
    found = [airflow3.dump_database(), airflow3.logs(), "\n".join(ours)]
    return dict(zip(PLACES, found, strict=True))


@pytest.mark.parametrize("key", WORKFLOWS)
def test_each_planted_message_takes_the_path_that_it_was_made_for(sent, workflows, key):
    letters = workflows[key].dead_letters()
    outcomes = dict.fromkeys(run_ids(workflows[key]), "started")
    outcomes |= {message_id: letter.reason for message_id, letter in letters.items()}

    assert {path: outcomes.get(message_id) for path, (_, message_id) in sent[key].items()} == {
        path: planted.outcome for path, (planted, _) in sent[key].items()
    }


@pytest.mark.usefixtures("sent")
def test_the_debug_settings_reach_the_verbose_function(workflows):
    assert workflows["verbose"].log("started", sampling_rate="1")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("value", [ADDRESS, CARD], ids=["address", "card"])
def test_planted_data_is_nowhere(texts, place, value):
    assert lines_with(value, texts[place]) == []


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("value", [CONTROL_ADDRESS, CONTROL_CARD], ids=["address", "card"])
def test_the_search_finds_data_that_was_let_through(texts, place, value):
    assert lines_with(value, texts[place]) != []


@pytest.mark.parametrize("key", WORKFLOWS)
@pytest.mark.usefixtures("sent")
def test_no_reason_quotes_its_dead_letter(workflows, key):
    reasons = "\n".join(letter.explanation for letter in workflows[key].dead_letters().values())

    assert "personal_data" in reasons
    assert lines_with(ADDRESS, reasons) + lines_with(CARD, reasons) == []
