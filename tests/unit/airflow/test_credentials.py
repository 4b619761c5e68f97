"""Credentials that change are picked up once, and wrong ones cause no storm."""

import boto3
import pytest

from fakes.server import Response
from tests.support.harness import SECRET, creating_runs


def logins(trigger):
    return len(trigger.calls("POST", "/auth/token"))


def expire_tokens(trigger):
    trigger.airflow.tokens = dict.fromkeys(trigger.airflow.tokens)


def change_signing_key(trigger):
    trigger.airflow.tokens.clear()


def rotate_password(trigger):
    trigger.airflow.tokens.clear()
    trigger.airflow.users["admin"].password = "rotated"
    trigger.set_secret(username="admin", password="rotated")


@pytest.mark.parametrize(
    ("version", "change"),
    [(3, expire_tokens), (3, change_signing_key), (3, rotate_password), (2, rotate_password)],
)
def test_a_change_in_mid_batch_costs_one_new_login(make_trigger, version, change):
    trigger = make_trigger(version)
    changes = [change]

    def change_before_the_third_run(_):
        if len(trigger.calls("POST", "/dagRuns")) == 3 and changes:
            changes.pop()(trigger)

    trigger.airflow.interfere = change_before_the_third_run

    assert trigger.invoke(*(trigger.message(f"ord_{n}") for n in range(5))) == []
    assert len(trigger.runs()) == 5
    assert logins(trigger) == (2 if version == 3 else 0)


def test_a_wrong_password_is_tried_once_a_minute_and_a_mended_one_at_once(trigger):
    trigger.set_secret(username="admin", password="wrong")
    messages = [trigger.message(f"ord_{n}") for n in range(3)]
    for _ in range(20):
        assert trigger.invoke(*messages) == messages
        trigger.clock.now += 5
    assert logins(trigger) == 2
    assert trigger.total("CredentialsRefused") == 60

    trigger.set_secret(username="admin", password="admin")
    assert trigger.invoke(*messages) == []


@pytest.mark.parametrize(
    ("version", "interfere"),
    [
        (3, creating_runs(Response(403, {"detail": "Forbidden"}))),
        (3, creating_runs(Response(401))),
        (3, lambda request: Response(429) if request.path.endswith("/token") else None),
        (2, creating_runs(Response(403, {"detail": None, "title": "Forbidden"}))),
    ],
)
def test_no_refusal_is_repeated_within_a_minute(make_trigger, version, interfere):
    trigger = make_trigger(version)
    trigger.airflow.interfere = interfere
    message = trigger.message("ord_1")
    trigger.invoke(message)
    calls = len(trigger.airflow.requests)

    assert [trigger.invoke(message) for _ in range(3)] == [[message]] * 3
    assert len(trigger.airflow.requests) == calls

    trigger.airflow.interfere = lambda _: None
    trigger.clock.now += 60
    assert trigger.invoke(message) == []


@pytest.mark.parametrize("version", [2, 3])
def test_a_lasting_403_waits_and_names_the_dag_and_the_permission(make_trigger, version):
    trigger = make_trigger(version)
    trigger.airflow.create_user("admin", "admin", [])
    message = trigger.message("ord_1")

    assert trigger.invoke(message) == [message]
    assert "can_create on DAG Run:process_orders" in trigger.logs("deferred")[0]["advice"]
    assert trigger.total("CredentialsRefused") == 1


@pytest.mark.parametrize("version", [2, 3])
def test_a_token_is_read_again_once_it_is_refused(make_trigger, version):
    trigger = make_trigger(version, auth="token")
    for token in ("first", "second"):
        trigger.airflow.tokens = {token: trigger.airflow.users["admin"]}
        trigger.set_secret(token=f"{token}\n")
        assert trigger.invoke(trigger.message("ord_1")) == []

    assert (len(trigger.runs()), logins(trigger)) == (2, 0)


def test_an_upgrade_to_airflow_3_needs_no_deployment(make_trigger):
    trigger = make_trigger(2)
    trigger.invoke(trigger.message("ord_1"))
    trigger.airflow.version = 3
    message = trigger.message("ord_2")

    assert [trigger.invoke(message), trigger.invoke(message)] == [[message], []]


@pytest.mark.parametrize(
    ("auth", "text"),
    [
        ("password", "hunter2"),
        ("password", '["hunter2"]'),
        ("password", '{"user": "admin", "password": "hunter2"}'),
        ("token", '{"token": "hunter2\\r\\nX: y"}'),
    ],
)
def test_a_malformed_secret_defers_and_is_not_logged(make_trigger, auth, text):
    trigger = make_trigger(auth=auth)
    boto3.client("secretsmanager").put_secret_value(SecretId=SECRET, SecretString=text)
    message = trigger.message("ord_1")

    assert trigger.invoke(message) == [message]
    assert trigger.reasons() == ["secret_malformed"]
    assert "hunter2" not in trigger.output()


def test_a_missing_secret_defers(make_trigger):
    trigger = make_trigger(secret="no/such/secret")
    message = trigger.message("ord_1")

    assert trigger.invoke(message) == [message]
    assert trigger.logs("deferred")[0]["detail"] == "ResourceNotFoundException"
