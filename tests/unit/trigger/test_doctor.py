"""What the doctor makes of Airflow's answers. The end-to-end tests put it before real ones."""

import pytest

from dagbell.contract.questions import DOCTOR_EVENT
from dagbell.reading.shaping import Shaping
from fakes.server import HANG_UP, Response
from tests.support.harness import MAY_READ, MAY_START, creating_runs


def findings(trigger):
    checks = trigger.call(DOCTOR_EVENT)["checks"]
    assert trigger.runs() == []
    assert all(check["fix"] for check in checks if check["result"] != "ok")
    return {check["name"]: check["result"] for check in checks if check["result"] != "ok"}


@pytest.mark.parametrize(
    ("version", "fields", "expected"),
    [
        (3, {}, {}),
        (2, {"start_date": "2020-01-01T00:00:00+00:00"}, {}),
        (3, {"is_stale": True}, {"dag": "failed"}),
        (2, {"is_active": False}, {"dag": "failed"}),
        (3, {"has_import_errors": True}, {"dag": "failed"}),
        (3, {"allowed_run_types": ["scheduled"]}, {"dag": "failed"}),
        (2, {"start_date": "2999-01-01T00:00:00+00:00"}, {"dates": "failed"}),
        (2, {"end_date": "2020-01-01T00:00:00+00:00"}, {"dates": "failed"}),
        (3, {"start_date": "2999-01-01T00:00:00Z"}, {"dates": "warning"}),
    ],
)
def test_a_dag_whose_runs_would_do_nothing_is_named(make_trigger, version, fields, expected):
    trigger = make_trigger(version)
    trigger.airflow.dags["process_orders"].fields = fields

    assert findings(trigger) == expected


def test_an_unreadable_secret_is_named(make_trigger):
    assert findings(make_trigger(secret="missing")) == {"credentials": "failed"}


def test_an_unreachable_airflow_is_named(trigger):
    trigger.airflow.interfere = lambda _: HANG_UP

    assert findings(trigger) == {"airflow": "failed"}


def test_a_wrong_token_is_a_failed_login_and_not_a_missing_permission(make_trigger):
    trigger = make_trigger(auth="token")
    trigger.set_secret(token="wrong")

    assert findings(trigger) == {"login": "failed"}


@pytest.mark.parametrize(("pack", "result"), [(False, "warning"), (True, "failed")])
def test_reading_runs_is_optional_unless_packing(make_trigger, pack, result):
    trigger = make_trigger(pack=pack)
    least = [("can_edit", "DAG:process_orders"), ("can_create", "DAG Run:process_orders")]
    trigger.airflow.create_user("admin", "admin", least)

    assert findings(trigger) == {"permissions": result}


@pytest.mark.parametrize(
    ("release", "is_old"),
    [("2.7.3+composer", True), ("2.9.3", True), ("2.10.0rc1", False), ("custom", False)],
)
def test_an_old_airflow_is_named_first_and_still_gets_its_runs(make_trigger, release, is_old):
    trigger = make_trigger(2)
    trigger.airflow.release = release

    assert findings(trigger) == ({"version": "warning"} if is_old else {})
    assert ("2.10" in trigger.call(DOCTOR_EVENT)["checks"][0]["finding"]) is is_old
    assert trigger.invoke(trigger.message("ord_1")) == []


@pytest.mark.parametrize(
    ("release", "is_new"), [("3.4.9", False), ("3.5.0b1", True), ("3.10.0", True), ("4.0.0", True)]
)
def test_an_airflow_newer_than_any_tested_gets_a_warning_and_its_runs(trigger, release, is_new):
    trigger.airflow.release = release

    first = trigger.call(DOCTOR_EVENT)["checks"][0]

    assert findings(trigger) == ({"version": "warning"} if is_new else {})
    assert ("newer than 3.4" in first["finding"]) is is_new
    assert ("newer dagbell" in first["fix"]) is is_new
    assert trigger.invoke(trigger.message("ord_1")) == []


def test_dates_that_went_unread_are_not_called_ok(trigger):
    trigger.airflow.interfere = lambda each: Response(500) if "/details" in each.path else None

    assert findings(trigger) == {"dates": "warning"}


@pytest.mark.parametrize(
    ("status", "reason"), [(400, "not_airflow"), (403, "request_blocked"), (404, "not_airflow")]
)
def test_a_proxys_refusal_says_nothing_about_permissions(trigger, status, reason):
    trigger.airflow.interfere = creating_runs(Response(status, "<h1>No</h1>"))

    last = trigger.call(DOCTOR_EVENT)["checks"][-1]

    assert (last["result"], last["finding"]) == ("failed", f"{reason} (HTTP {status})")


MAY_CLEAR = [("can_edit", "DAG Run:process_orders")]
STARTED = {"start_date": "2020-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("rights", "fields", "expected"),
    [
        (MAY_READ + MAY_CLEAR, STARTED, {}),
        (MAY_CLEAR, STARTED, {"permissions": "failed"}),
        (MAY_READ, STARTED, {"rerun": "failed"}),
        (MAY_READ + MAY_CLEAR, {}, {"dates": "warning"}),
        (MAY_READ + MAY_CLEAR, STARTED | {"timetable_summary": "@daily"}, {"schedule": "warning"}),
        (MAY_READ + MAY_CLEAR, STARTED | {"timetable_summary": "Asset"}, {}),
        (MAY_READ + MAY_CLEAR, STARTED | {"schedule_interval": {"value": "Dataset"}}, {}),
        (
            MAY_READ + MAY_CLEAR,
            STARTED | {"schedule_interval": {"days": 1}},
            {"schedule": "warning"},
        ),
    ],
)
def test_what_a_dated_workflow_needs_is_checked(make_trigger, rights, fields, expected):
    shaping = Shaping(logical_date="{id}", if_date_taken="rerun")
    trigger = make_trigger(shaping=shaping, ledger_table="ledger")
    trigger.airflow.dags["process_orders"].fields = fields
    trigger.airflow.create_user("admin", "admin", MAY_START + rights)

    assert findings(trigger) == expected
