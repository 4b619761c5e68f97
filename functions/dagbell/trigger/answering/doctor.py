"""The checks that `dagbell doctor` runs inside the function, with its role and its network.

None of them starts a run.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from dagbell.airflow.auth import LEAST_VERSION, LOGIN_REFUSALS, REFUSALS, Session
from dagbell.airflow.client import Airflow
from dagbell.airflow.history import RunsUnreadableError
from dagbell.contract.answers import Check, DagParam
from dagbell.contract.settings import TriggerSettings
from dagbell.core.deferrals import Defer, DeferError
from dagbell.reading.shaping import Shaping
from dagbell.trigger.answering.doctor_dated import examine_dated, granting, timetable_of
from dagbell.trigger.answering.doctor_runs import examine_hung_runs, examine_runs

_SIGN_IN_STEPS = {
    "credentials": {Defer.SECRET_UNREADABLE, Defer.SECRET_MALFORMED, Defer.MWAA_REFUSED},
    "airflow": set(Defer) - REFUSALS,
    "login": set(Defer),
}
_DATING = ("id_format", "logical_date", "timezone", "data_interval")
_UPGRADE = (
    "Upgrade it. Until then, grant permissions on DAG Runs, as it has none for one DAG's runs. "
    "Before 2.9, IDs that a DAG's params refuse are retried as airflow_error."
)


def report(airflow: Airflow, settings: TriggerSettings, now: float) -> dict[str, Any]:
    """The checks, and the DAG's params and timetable for the CLI to compare with the settings."""
    if settings.delivery == "arrivals":
        return {"checks": [asdict(Check("function", "ok", "It answers, and needs no Airflow."))]}
    checks = [
        _naming_the_secret(check, settings)
        for check in examine(airflow, now, settings.shaping, settings.workflow)
    ]
    if any(check.name == "runs" for check in checks):
        with suppress(DeferError, RunsUnreadableError):
            checks += examine_hung_runs(airflow, settings, now)
    if need := _need_to_read(settings):
        checks = [_needing_to_read(each, need) for each in checks]
    answer: dict[str, Any] = {"checks": list(map(asdict, checks))}
    if any(check.name == "unpaused" for check in checks):  # The DAG can be read.
        with suppress(DeferError):
            if details := airflow.dag_details():
                answer["params"] = list(map(asdict, _params_in(details)))
                if settings.shaping.logical_date:
                    answer["timetable"] = asdict(timetable_of(airflow, details, now))
                    answer["dating"] = {key: getattr(settings.shaping, key) for key in _DATING}
        answer["conf"] = dict(settings.shaping.conf)
    return answer


def explained(error: DeferError, settings: TriggerSettings) -> tuple[str, str]:
    """What went wrong, and what to do about it."""
    step = "login" if error.reason in {*LOGIN_REFUSALS, *_SIGN_IN_STEPS["credentials"]} else "dag"
    check = _naming_the_secret(_failure(step, error, settings.dag_id), settings)
    return check.finding, check.fix


def _naming_the_secret(check: Check, settings: TriggerSettings) -> Check:
    if check.result == "failed" and check.name in {"credentials", "login"} and settings.secret:
        return replace(check, fix=f"{check.fix} The secret is {settings.secret}.")
    return check


def _params_in(details: Mapping[str, Any]) -> Iterator[DagParam]:
    for name, param in (details.get("params") or {}).items():
        is_described = isinstance(param, dict) and "schema" in param
        default = param.get("value") if is_described else param
        yield DagParam(name, (is_described and param["schema"]) or {}, default is not None)


def examine(
    airflow: Airflow, now: float, shaping: Shaping | None = None, workflow: str = "WORKFLOW"
) -> Iterator[Check]:
    """Run the checks in order, and stop at a failure that makes the later ones pointless."""
    dag_id = airflow.dag_id
    try:
        session = airflow.sign_in()
    except DeferError as error:
        yield from _failed_sign_in(error, dag_id)
        return
    if warning := session.version_warning():
        fix = _UPGRADE if session.is_older_than(LEAST_VERSION) else "Look for a newer dagbell."
        yield Check("version", "warning", warning, fix)
    yield Check("credentials", "ok", "They can be read.")
    yield Check("airflow", "ok", f"Airflow {session.version} answers at {session.url}.")
    try:
        yield from _examine_access(airflow, session, now, shaping or Shaping(), workflow)
    except DeferError as error:
        name = "login" if error.reason in LOGIN_REFUSALS else "dag"
        yield _failure(name, error, dag_id)


def _need_to_read(settings: TriggerSettings) -> str | None:
    if settings.shaping.logical_date:
        return "logical_date needs that to tell a repeat from a date that is taken"
    return {
        "gathered": "gather needs that to check a window's run",
        "packed": "packing needs that to check what a pack's run holds",
    }.get(settings.delivery)


def _needing_to_read(check: Check, need: str) -> Check:
    """Make the warning about read permission a failure."""
    is_unread = (check.name, check.result) == ("permissions", "warning")
    finding = f"The user may not read runs, and {need}."
    return replace(check, result="failed", finding=finding) if is_unread else check


def _failed_sign_in(error: DeferError, dag_id: str) -> Iterator[Check]:
    passed = {"credentials": "They can be read.", "airflow": "It answers."}
    for name, reasons in _SIGN_IN_STEPS.items():
        if error.reason in reasons:
            yield _failure(name, error, dag_id)
            return
        yield Check(name, "ok", passed[name])


def _failure(name: str, error: DeferError, dag_id: str) -> Check:
    finding = error.reason + (f" ({error.detail})" if error.detail else "")
    return Check(name, "failed", finding, error.reason.advice_about(dag_id))


def _examine_access(
    airflow: Airflow, session: Session, now: float, shaping: Shaping, workflow: str
) -> Iterator[Check]:
    dag_id, may_start = airflow.dag_id, airflow.may_create_runs()
    if not may_start and session.is_airflow_2 and not airflow.may_list_dags():
        yield Check(
            "login",
            "failed",
            "Airflow 2 refused every call: a wrong password, or a user with no permissions.",
            "Check the credentials, that [api] auth_backends has basic_auth, and the user's role.",
        )
        return
    yield Check("login", "ok", "Airflow accepts the credentials.")

    dag = airflow.dag()
    yield _permissions(
        dag_id,
        may_start=may_start,
        may_read=dag is not None and airflow.has_run("none") is not None,
    )
    if dag is not None:
        yield _presence(dag, dag_id)
        yield _pause(dag, dag_id)
        if shaping.logical_date:
            yield from examine_dated(airflow, shaping)
        else:
            yield _dates(airflow.dag_details(), session, now)
        with suppress(RunsUnreadableError):  # The check of permissions has said so.
            yield from examine_runs(airflow, workflow, now, is_paused=dag["is_paused"])


def _permissions(dag_id: str, *, may_start: bool, may_read: bool) -> Check:
    if not may_start:
        return Check(
            "permissions",
            "failed",
            f"The user may not start {dag_id}."
            + ("" if may_read else " Airflow says the same of an unknown DAG."),
            f"Check dag_id. Grant can_edit on DAG:{dag_id}, and "
            + granting("can_create", f"DAG Run:{dag_id}"),
        )
    if not may_read:
        return Check(
            "permissions",
            "warning",
            f"The user may start {dag_id}, but not see if it exists, is paused or has a backlog.",
            f"Grant can_read on DAG:{dag_id}, and " + granting("can_read", f"DAG Run:{dag_id}"),
        )
    return Check("permissions", "ok", f"The user may start and read {dag_id}.")


def _presence(dag: Mapping[str, Any], dag_id: str) -> Check:
    if dag.get("has_import_errors"):
        finding = f"The file of {dag_id} fails to import."
        return Check("dag", "failed", finding, "Fix the import error that Airflow's UI shows.")
    if dag.get("is_stale") or dag.get("is_active") is False:
        finding = f"No file defines {dag_id} any more."
        return Check("dag", "failed", finding, "Restore the DAG's file, or change dag_id.")
    if "manual" not in (dag.get("allowed_run_types") or ["manual"]):
        finding = f"{dag_id} does not allow manual runs."
        return Check("dag", "failed", finding, "Add manual to its allowed_run_types.")
    return Check("dag", "ok", f"{dag_id} is present and imports.")


def _pause(dag: Mapping[str, Any], dag_id: str) -> Check:
    if dag["is_paused"]:
        finding = f"{dag_id} is paused, so its runs would stay queued."
        return Check("unpaused", "failed", finding, f"Run `airflow dags unpause {dag_id}`.")
    return Check("unpaused", "ok", "It is not paused.")


def _dates(details: Mapping[str, Any], session: Session, now: float) -> Check:
    if not details:
        finding = "Airflow did not show the DAG's dates, so they were not checked."
        return Check("dates", "warning", finding, "Look at its start_date and end_date in Airflow.")
    start, end = (details.get(key) for key in ("start_date", "end_date"))
    if start and datetime.fromisoformat(start).timestamp() > now:
        outside = f"Its start_date, {start}, is still to come"
    elif end and datetime.fromisoformat(end).timestamp() < now:
        outside = f"Its end_date, {end}, has passed"
    else:
        return Check("dates", "ok", "Today is inside its dates.")
    fix = "Change or remove that date."
    if session.is_airflow_2:
        return Check("dates", "failed", f"{outside}, so its runs would have no tasks.", fix)
    return Check("dates", "warning", f"{outside}, but Airflow 3 still runs its tasks.", fix)
