"""Keycloak, single sign-on and mismatched signing keys, on the fake Airflow."""

import pytest

from dagbell.contract.questions import DOCTOR_EVENT
from fakes.server import HANG_UP, Response

CLIENT = {"client_id": "admin", "client_secret": "admin"}
LEAST = [("can_edit", "DAG:process_orders"), ("can_create", "DAG Run:process_orders")]


def logins(trigger):
    return trigger.calls("POST", "/auth/token")


def doctors_failure(trigger):
    (failed,) = (each for each in trigger.call(DOCTOR_EVENT)["checks"] if each["result"] != "ok")
    return failed["name"], failed["finding"].split()[0]


def retry_for_two_minutes(trigger):
    message = trigger.message("ord_1")
    for _ in range(24):
        assert trigger.invoke(message) == [message]
        trigger.clock.now += 5


@pytest.fixture(params=["password", "client_credentials"])
def keycloak(make_trigger, request):
    trigger = make_trigger(auth=request.param)
    trigger.airflow.sign_on = "keycloak"
    if request.param == "client_credentials":
        trigger.set_secret(**CLIENT)
    return trigger


@pytest.mark.parametrize("keycloak", ["client_credentials"], indirect=True)
def test_a_client_sends_exactly_the_fields_that_keycloaks_login_takes(keycloak):
    keycloak.set_secret(**CLIENT, note="The provider refuses any other field.")

    assert keycloak.invoke(keycloak.message("ord_1")) == []
    assert [each.json() for each in logins(keycloak)] == [
        {"grant_type": "client_credentials", **CLIENT}
    ]
    assert {each["result"] for each in keycloak.call(DOCTOR_EVENT)["checks"]} == {"ok"}


@pytest.mark.parametrize("permissions", [None, LEAST])
@pytest.mark.parametrize("seconds_apart", [0, 300])
def test_each_expiry_of_the_inner_token_costs_one_login(keycloak, permissions, seconds_apart):
    if permissions:
        keycloak.airflow.create_user("admin", "admin", permissions)
    keycloak.invoke(keycloak.message("ord_0"))

    for expiries in range(1, 7):
        keycloak.airflow.expire_inner_tokens()
        keycloak.clock.now += seconds_apart
        assert keycloak.invoke(keycloak.message("ord_1"), keycloak.message("ord_2")) == []
        assert len(logins(keycloak)) == 1 + expiries
    assert len(keycloak.runs()) == 13


def test_an_expired_inner_token_does_not_switch_back_pressure_off(make_trigger):
    trigger = make_trigger(max_queued_runs=1)
    trigger.invoke(trigger.message("ord_1"))
    trigger.airflow.expire_inner_tokens()
    trigger.clock.now += 300
    message = trigger.message("ord_2")

    assert trigger.invoke(message) == [message]
    assert trigger.reasons() == ["backlog_full"]


def test_a_user_who_may_not_read_logs_in_again_only_every_quarter_hour(keycloak):
    keycloak.airflow.create_user("admin", "admin", LEAST)
    for _ in range(29):
        assert keycloak.invoke(keycloak.message("ord_1")) == []
        keycloak.clock.now += 60

    assert len(logins(keycloak)) == 2


def test_a_permission_that_is_taken_away_costs_one_login_a_minute(keycloak):
    keycloak.invoke(keycloak.message("ord_0"))
    keycloak.airflow.users["admin"].permissions = frozenset()

    retry_for_two_minutes(keycloak)

    assert set(keycloak.reasons()) == {"forbidden"}
    assert len(logins(keycloak)) <= 5


def test_a_wrong_secret_is_named_and_not_logged(keycloak):
    keycloak.set_secret(
        client_id="admin", client_secret="hunter2", username="admin", password="hunter2"
    )

    retry_for_two_minutes(keycloak)

    assert (set(keycloak.reasons()), len(logins(keycloak))) == ({"credentials_refused"}, 2)
    assert "hunter2" not in keycloak.output()


@pytest.mark.parametrize("version", [2, 3])
def test_client_credentials_without_keycloak_are_named(make_trigger, version):
    trigger = make_trigger(version, auth="client_credentials")
    trigger.set_secret(**CLIENT)

    assert doctors_failure(trigger) == ("login", "no_client_login")


def test_single_sign_on_is_not_blamed_on_the_password(trigger):
    trigger.airflow.sign_on = "oauth"

    retry_for_two_minutes(trigger)

    assert (set(trigger.reasons()), len(logins(trigger))) == ({"single_sign_on"}, 2)
    assert doctors_failure(trigger) == ("login", "single_sign_on")


@pytest.mark.parametrize("answer", [HANG_UP, Response(302, "", {"Location": "/portal"})])
def test_a_wrong_password_behind_a_portal_is_still_a_wrong_password(trigger, answer):
    trigger.set_secret(username="admin", password="wrong")
    trigger.airflow.interfere = lambda request: answer if "oauth" in request.path else None

    assert doctors_failure(trigger) == ("login", "credentials_refused")


@pytest.mark.parametrize(
    "refusal",
    [Response(403, {"detail": "Invalid JWT token"}), Response(401, {"detail": "Token Expired"})],
    ids=["another key", "another clock"],
)
@pytest.mark.parametrize("methods", [{"GET", "POST"}, {"POST"}])
def test_a_server_that_refuses_its_twins_token_is_named(trigger, refusal, methods):
    trigger.airflow.interfere = lambda request: (
        refusal if "/dags" in request.path and request.method in methods else None
    )

    retry_for_two_minutes(trigger)

    assert set(trigger.reasons()) == {"own_token_refused"}
    assert "jwt_secret" in trigger.logs("deferred")[0]["advice"]
    assert len(logins(trigger)) <= 4
    assert doctors_failure(trigger) == ("login", "own_token_refused")
