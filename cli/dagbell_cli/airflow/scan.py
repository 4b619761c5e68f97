"""`dagbell airflow scan`: where personal data sits, and which sensors hold slots."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from dagbell_cli.airflow import xcoms
from dagbell_cli.airflow.api import (
    Api,
    CaBundle,
    Json,
    Mwaa,
    UnavailableError,
    Url,
    Username,
    path_of,
)
from dagbell_cli.airflow.detection import kinds_in
from dagbell_cli.airflow.listings import Gaps, Reader
from dagbell_cli.airflow.poking import PokingSensor, poking_sensors
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson
from dagbell_cli.common.output import say, show_json, show_table, warn

Stored = Iterator[tuple[str | None, object]]  # Each value, with its DAG.


def scan(
    *,
    url: Url = None,
    username: Username = None,
    mwaa: Mwaa = None,
    ca_bundle: CaBundle = None,
    fail_on_findings: Annotated[
        bool, typer.Option("--fail-on-findings", help="Exit 1 if personal data is found.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count the personal data in XCom, run conf, asset events and the audit log. Shows no value."""
    report = survey(Api.connect(url, username, mwaa, ca_bundle))
    (show_json if as_json else _show)(report)
    if report["unread"] or (fail_on_findings and report["findings"]):
        raise typer.Exit(FAILURE)


def survey(api: Api) -> Json:
    gaps = {place: Gaps() for place in ("DAGs", *_PLACES, "DAG code")}
    with gaps["DAGs"].noting():
        api.require_every_dag()
    counts = Counter(
        (place, dag_id or "", kind)
        for place, read in _PLACES.items()
        for dag_id, value in read(Reader(api, gaps[place]))
        for kind in kinds_in(value)
    )
    sensors = list(_sensors(Reader(api, gaps["DAG code"])))
    findings = [
        {"place": place, "dag_id": dag_id, "kind": kind, "count": count}
        for (place, dag_id, kind), count in sorted(counts.items())
    ]
    return {
        "findings": findings,
        "poking_sensors": sensors,
        "unread": {place: str(each) for place, each in gaps.items() if each},
        "unread_counts": {place: each.total for place, each in gaps.items() if each},
    }


def _xcom(reader: Reader) -> Stored:
    for entry in xcoms.entries(reader):
        with reader.gaps.noting(1):
            yield entry["dag_id"], xcoms.value_of(reader.api, entry)


def _run_conf(reader: Reader) -> Stored:
    runs = reader.items("Runs", "/dags/~/dagRuns", "dag_runs", order_by="id")
    return ((run["dag_id"], run["conf"]) for run in runs)


def _asset_events(reader: Reader) -> Stored:
    noun = "dataset" if reader.api.is_airflow_2 else "asset"
    for event in reader.items("Asset events", f"/{noun}s/events", f"{noun}_events"):
        started = (run["dag_id"] for run in event.get("created_dagruns", []))
        yield event["source_dag_id"] or next(started, None), event["extra"]


def _audit_log(reader: Reader) -> Stored:
    lines = reader.items("Audit log", "/eventLogs", "event_logs")
    return ((line["dag_id"], line["extra"]) for line in lines)


_PLACES: dict[str, Callable[[Reader], Stored]] = {
    "XCom": _xcom,
    "run conf": _run_conf,
    "asset events": _asset_events,
    "audit log": _audit_log,
}


def _sensors(reader: Reader) -> Iterator[Json]:
    read = set()
    for dag in reader.items("DAGs", "/dags", "dags"):
        if dag["fileloc"] not in read:
            read.add(dag["fileloc"])
            with reader.gaps.noting(1):
                found = _sensors_of(reader.api, dag)
                yield from ({"file": dag["fileloc"], **asdict(sensor)} for sensor in found)


def _sensors_of(api: Api, dag: Json) -> list[PokingSensor]:
    name = dag["file_token" if api.is_airflow_2 else "dag_id"]
    source = api.call("GET", path_of("dagSources", name))
    try:
        return list(poking_sensors((source or {})["content"]))
    except (KeyError, TypeError, SyntaxError, ValueError):
        raise UnavailableError(f"{dag['fileloc']} is missing, withheld or not Python.") from None


def _show(report: Json) -> None:
    if report["findings"]:
        show_table(
            ["Where", "DAG", "Kind", "Entries"],
            (list(each.values()) for each in report["findings"]),
        )
    elif report["unread"].keys() - {"DAG code"}:
        say("The scan is incomplete, so there may be personal data in what it could not read.")
    else:
        say("No personal data was found. The scan cannot detect names or street addresses.")
    for sensor in report["poking_sensors"]:
        say(f"{sensor['file']}:{sensor['line']}: {sensor['kind']} holds a slot. {sensor['change']}")
    for place, why in report["unread"].items():
        warn(f"Could not read all of the {place}: {why}")
