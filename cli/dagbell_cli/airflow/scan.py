"""`dagbell airflow scan`: where personal data sits, and which sensors hold slots."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from dagbell_cli.airflow import xcoms
from dagbell_cli.airflow.api import Api, Json, Mwaa, UnavailableError, Url, Username, path_of
from dagbell_cli.airflow.detection import kinds_in
from dagbell_cli.airflow.poking import poking_sensors
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson
from dagbell_cli.common.output import say, show_json, show_table, warn

Stored = Iterator[tuple[str | None, object]]  # Each value, with its DAG.


def scan(
    *,
    url: Url = None,
    username: Username = None,
    mwaa: Mwaa = None,
    fail_on_findings: Annotated[
        bool, typer.Option("--fail-on-findings", help="Exit 1 if personal data is found.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count the personal data in XCom, run conf, asset events and the audit log. Shows no value."""
    report = survey(Api.connect(url, username, mwaa))
    (show_json if as_json else _show)(report)
    if report["unread"] or (fail_on_findings and report["findings"]):
        raise typer.Exit(FAILURE)


def survey(api: Api) -> Json:
    counts: Counter[tuple[str, str, str]] = Counter()
    unread: dict[str, str] = {}
    for place, read in _PLACES.items():
        try:
            for dag_id, value in read(api):
                if isinstance(value, UnavailableError):
                    unread[place] = f"Some values could not be read. {value}"
                else:
                    counts.update((place, dag_id or "", kind) for kind in kinds_in(value))
        except UnavailableError as error:
            unread[place] = str(error)
    try:
        sensors = list(_sensors(api, unread))
    except UnavailableError as error:
        sensors, unread["DAG code"] = [], str(error)
    findings = [
        {"place": place, "dag_id": dag_id, "kind": kind, "count": count}
        for (place, dag_id, kind), count in sorted(counts.items())
    ]
    return {"findings": findings, "poking_sensors": sensors, "unread": unread}


def _xcom(api: Api) -> Stored:
    for entry in xcoms.entries(api):
        try:
            yield entry["dag_id"], xcoms.value_of(api, entry)
        except UnavailableError as error:  # One unreadable value must not stop the scan.
            yield entry["dag_id"], error


def _run_conf(api: Api) -> Stored:
    runs = api.items("Runs", "/dags/~/dagRuns", "dag_runs", order_by="id")
    return ((run["dag_id"], run["conf"]) for run in runs)


def _asset_events(api: Api) -> Stored:
    noun = "dataset" if api.is_airflow_2 else "asset"
    for event in api.items("Asset events", f"/{noun}s/events", f"{noun}_events"):
        started = (run["dag_id"] for run in event.get("created_dagruns", []))
        yield event["source_dag_id"] or next(started, None), event["extra"]


def _audit_log(api: Api) -> Stored:
    lines = api.items("Audit log", "/eventLogs", "event_logs")
    return ((line["dag_id"], line["extra"]) for line in lines)


_PLACES: dict[str, Callable[[Api], Stored]] = {
    "XCom": _xcom,
    "run conf": _run_conf,
    "asset events": _asset_events,
    "audit log": _audit_log,
}


def _sensors(api: Api, unread: dict[str, str]) -> Iterator[Json]:
    read = set()
    for dag in api.items("DAGs", "/dags", "dags"):
        if dag["fileloc"] not in read:
            read.add(dag["fileloc"])
            source = api.call(
                "GET", path_of("dagSources", dag["file_token" if api.is_airflow_2 else "dag_id"])
            )
            try:
                found = list(poking_sensors((source or {})["content"]))
            except (KeyError, TypeError, SyntaxError, ValueError):
                unread["DAG code"] = f"{dag['fileloc']} is missing, withheld or not Python."
                continue
            yield from ({"file": dag["fileloc"], **asdict(sensor)} for sensor in found)


def _show(report: Json) -> None:
    if report["findings"]:
        show_table(
            ["Where", "DAG", "Kind", "Entries"],
            (list(each.values()) for each in report["findings"]),
        )
    else:
        say("No personal data was found. The scan cannot detect names or street addresses.")
    for sensor in report["poking_sensors"]:
        say(f"{sensor['file']}:{sensor['line']}: {sensor['kind']} holds a slot. {sensor['change']}")
    for place, why in report["unread"].items():
        warn(f"Could not read all of the {place}: {why}")
