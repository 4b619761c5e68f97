"""No part of a message but its IDs reaches a log, a metric or Airflow, on any path."""

import logging

import pytest

from dagbell.airflow.client import Airflow
from dagbell.sqs.messages import Message
from fakes.server import Response
from tests.support.harness import creating_runs

EMAIL = "planted@example.com"
CARD = "4111111111111111"
BODIES = [
    {"record_id": "ord_1", "email": EMAIL, "card": CARD},
    {"record_id": "ord_2", EMAIL: CARD},
    {"record_id": "ord_3", "event_id": EMAIL},
    {"record_id": "ord_4", "event_id": int(CARD)},
    {"record_id": EMAIL},
    {"record_ids": ["ord_5", int(CARD)]},
    {"record_id": {"email": EMAIL}},
    f'{{"record_id": "ord_6", "email": "{EMAIL}',
    f"call {EMAIL} about {CARD}",
]


@pytest.fixture
def loud_trigger(make_trigger, monkeypatch, caplog):
    monkeypatch.setenv("POWERTOOLS_LOG_LEVEL", "DEBUG")
    monkeypatch.setenv("POWERTOOLS_LOGGER_LOG_EVENT", "true")
    for name in (None, "dagbell", "botocore", "urllib3", "aws_lambda_powertools"):
        caplog.set_level(logging.DEBUG, name)
    return make_trigger()


def all_is_well(trigger, monkeypatch):
    pass


def airflow_quotes_its_input(trigger, monkeypatch):
    trigger.airflow.interfere = creating_runs(Response(422, {"detail": [{"input": EMAIL}]}))


def the_dlq_is_gone(trigger, monkeypatch):
    trigger.sqs.delete_queue(QueueUrl=trigger.settings.dead_letter_queue_url)


def a_bug_quotes_a_body(trigger, monkeypatch):
    monkeypatch.setattr(Airflow, "create_run", lambda *_: int(EMAIL))


@pytest.mark.parametrize(
    "situation", [all_is_well, airflow_quotes_its_input, the_dlq_is_gone, a_bug_quotes_a_body]
)
def test_planted_data_appears_nowhere(loud_trigger, situation, monkeypatch, caplog):
    trigger = loud_trigger
    situation(trigger, monkeypatch)

    trigger.invoke(
        *(trigger.message(body, group=EMAIL, attributes={"who": EMAIL}) for body in BODIES),
        trigger.message("ord_7", attributes={"dagbell.message_id": EMAIL}),
    )

    everything = trigger.output() + caplog.text + repr(trigger.airflow.requests)
    assert "ord_1" in everything
    assert EMAIL not in everything
    assert CARD not in everything


def test_a_bug_defers_and_says_where_it_was(trigger, monkeypatch):
    a_bug_quotes_a_body(trigger, monkeypatch)
    message = trigger.message("ord_1")

    assert trigger.invoke(message) == [message]
    assert trigger.logs("deferred")[0]["detail"].startswith("ValueError at starter.py:")
    assert trigger.total("Faults") == 1


def test_a_messages_repr_hides_its_content(trigger):
    record = trigger.message(EMAIL, group=EMAIL, attributes={EMAIL: EMAIL})

    assert EMAIL not in repr(Message.from_lambda(record))
