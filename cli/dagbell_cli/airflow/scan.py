"""`dagbell airflow scan`: where personal data sits, and which sensors hold slots."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import typer

from dagbell_cli.airflow.api import Api, Json
from dagbell_cli.airflow.detection import Regions, checked_regions, kinds_in
from dagbell_cli.airflow.listings import Dags, Gaps, Reader, Scope, require_dags, unread_in
from dagbell_cli.airflow.logs import kinds_by_log
from dagbell_cli.airflow.places import places_of
from dagbell_cli.airflow.sensors.advice import findings_in
from dagbell_cli.airflow.sensors.finding import USUAL_HISTORY, dags_with_sensors
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, CaBundle, Mwaa, Url, Username
from dagbell_cli.common.output import say, show_json, show_table, warn
from dagbell_cli.common.times import period, written

_LOGS = "task logs"


def scan(
    *,
    url: Url = None,
    username: Username = None,
    mwaa: Mwaa = None,
    ca_bundle: CaBundle = None,
    logs: Annotated[bool, typer.Option("--logs", help="Read the tasks' logs too.")] = False,
    since: Annotated[
        str | None, typer.Option(help="Only what is this recent, as in 7d or 2026-12-24.")
    ] = None,
    dag: Dags = None,
    fail_on_findings: Annotated[
        bool, typer.Option("--fail-on-findings", help="Exit 1 if personal data is found.")
    ] = False,
    regions: Regions = None,
    as_json: AsJson = False,
) -> None:
    """Count the personal data in XCom, run conf, task logs and other places. Shows no value."""
    start, _ = period(since)
    scope = Scope(list(dict.fromkeys(dag or [])), start)
    regions = checked_regions(regions)
    report = survey(Api(url, username, mwaa, ca_bundle), scope, logs=logs, regions=regions)
    (show_json if as_json else _show)(report)
    if report["unread"] or (fail_on_findings and report["findings"]):
        raise typer.Exit(FAILURE)


def survey(api: Api, scope: Scope, *, logs: bool, regions: list[str]) -> Json:
    stores = places_of(api)
    places = [*stores, _LOGS] if logs else list(stores)
    gaps = {place: Gaps() for place in ("DAGs", *places, "DAG code")}
    require_dags(Reader(api, gaps["DAGs"], scope))
    counts = Counter(
        (place, dag_id or "", kind)
        for place, read in stores.items()
        for dag_id, value in read(Reader(api, gaps[place], scope))
        if scope.has_dag(dag_id)
        for kind in kinds_in(value, regions)
    )
    logging_tasks: dict[tuple[str, str], set[str]] = {}
    for task, kinds in kinds_by_log(Reader(api, gaps[_LOGS], scope), regions) if logs else ():
        for kind in kinds:
            counts[_LOGS, task["dag_id"], kind] += 1
            logging_tasks.setdefault((task["dag_id"], task["task_id"]), set()).add(kind)
    recent = replace(scope, since=scope.since or period(USUAL_HISTORY)[0])
    sensors = list(_poking_sensors(Reader(api, gaps["DAG code"], recent)))
    return {
        "scope": {
            "places": places,
            "dag_ids": scope.dag_ids,
            "since": None if scope.since is None else written(scope.since),
        },
        "findings": [
            {"place": place, "dag_id": dag_id, "kind": kind, "count": count}
            for (place, dag_id, kind), count in sorted(counts.items())
        ],
        "logging_tasks": [
            {"dag_id": dag_id, "task_id": task_id, "kinds": sorted(kinds)}
            for (dag_id, task_id), kinds in sorted(logging_tasks.items())
        ],
        "poking_sensors": sensors,
        **unread_in(gaps),
    }


def _poking_sensors(reader: Reader) -> Iterator[Json]:
    for each in findings_in(dags_with_sensors(reader, reader)):
        if each.may_hold_a_slot:
            place = {"file": each.file, "line": each.line or 1}
            kind, change = each.operator.removeprefix("@task."), each.edit or each.reason
            change = (
                f"See `dagbell airflow sensors --dag {each.dag_id}`." if each.workflow else change
            )
            yield place | {
                "kind": kind,
                "change": change,
                "dag_id": each.dag_id,
                "task_id": each.task_id,
            }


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
    say(_described(report["scope"]))
    for task in report["logging_tasks"]:
        say(f"Task {task['task_id']} of {task['dag_id']} logs: {', '.join(task['kinds'])}.")
    for sensor in report["poking_sensors"]:
        say(f"{sensor['file']}:{sensor['line']}: {sensor['kind']} holds a slot. {sensor['change']}")
    for place, why in report["unread"].items():
        warn(f"Could not read all of the {place}: {why}")


def _described(scope: Json) -> str:
    dags = f" of {', '.join(scope['dag_ids'])}" if scope["dag_ids"] else ""
    since = f" since {scope['since']}" if scope["since"] else ""
    hint = "" if _LOGS in scope["places"] else " Add --logs to read task logs too."
    return f"Looked in the {', '.join(scope['places'])}{dags}{since}.{hint}"
