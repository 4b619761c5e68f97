"""`dagbell airflow sensors`: which sensors hold worker slots, and what to do about each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Annotated

import typer

from dagbell.config.values import is_loopback
from dagbell.core.errors import ConfigError
from dagbell.core.runs import digest
from dagbell_cli.airflow.api import Api, Json
from dagbell_cli.airflow.listings import Dags, Gaps, Reader, Scope, require_dags, unread_in
from dagbell_cli.airflow.sensors.advice import Finding, findings_in
from dagbell_cli.airflow.sensors.finding import USUAL_HISTORY, dags_with_sensors
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, CaBundle, Mwaa, Url, Username
from dagbell_cli.common.output import as_toml, counted, say, show_json, show_table, warn
from dagbell_cli.common.times import period, written

_MAX_KEY_LENGTH = 40
_METHOD = (
    "Slot-hours are the durations of all tries that began since {}, times their pool slots. Of a "
    "try that was deferred or rescheduled, only the time after it was last queued counts."
)
_STEPS = """\
To move a DAG that waits for files:
  1. Deploy its workflow from --toml, and run `dagbell doctor`. Each date still gets only one run.
  2. Set schedule=None in the DAG.
  3. Run `dagbell catch-up WORKFLOW --since 7d`, for files that landed before the deployment.
To go back, restore the schedule first, and remove the workflow once a scheduled run has started."""


def sensors(
    *,
    url: Url = None,
    username: Username = None,
    mwaa: Mwaa = None,
    ca_bundle: CaBundle = None,
    since: Annotated[str, typer.Option(help="How much history to read.")] = USUAL_HISTORY,
    dag: Dags = None,
    bucket: Annotated[
        list[str] | None, typer.Option(help="A bucket of your own. Repeat it for each of them.")
    ] = None,
    toml: Annotated[bool, typer.Option("--toml", help="Print the proposed workflows.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find the sensors that hold worker slots, and propose a cure for each. Changes nothing."""
    if toml and as_json:
        raise ConfigError("Give either --toml or --json.")
    scope = Scope(list(dict.fromkeys(dag or [])), period(since)[0])
    api, gaps = Api(url, username, mwaa, ca_bundle), {"DAGs": Gaps(), "DAG code": Gaps()}
    dags, code = (Reader(api, each, scope) for each in gaps.values())
    require_dags(dags)
    findings = findings_in(dags_with_sensors(dags, code), bucket or ())
    gaps_found = unread_in(gaps)
    unread = gaps_found["unread"]
    if as_json:
        listed = list(map(asdict, findings))
        show_json({"sensors": listed, "since": written(scope.since), **gaps_found})
    elif toml:
        airflow = {"auth": "mwaa", "environment": mwaa} if mwaa else _reached_at(api.session.url)
        say("\n".join(_toml_lines(findings, airflow)))
    else:
        _show(findings, written(scope.since), is_whole=not unread)
    for place, why in unread.items():
        warn(f"Could not read all of the {place}: {why}")
    if unread:
        raise typer.Exit(FAILURE)


def _show(findings: Sequence[Finding], since: str, *, is_whole: bool) -> None:
    if not findings:
        say("No DAG has a sensor." if is_whole else "No sensor was found in what could be read.")
        return
    rows = (
        [f.dag_id, f.task_id, f.operator, f.mode, f"{f.slot_hours:,.1f}", f.advice]
        for f in findings
    )
    show_table(["DAG", "Task", "Sensor", "Waits by", "Slot-hours", "Advice"], rows)
    total = sum(each.slot_hours for each in findings)
    say(f"{counted(len(findings), 'sensor')} held {total:,.1f} slot-hours. {_METHOD.format(since)}")
    rank = {dag_id: n for n, dag_id in enumerate(dict.fromkeys(each.dag_id for each in findings))}
    in_order = sorted(findings, key=lambda each: (rank[each.dag_id], each.reason))
    for _, group in groupby(in_order, lambda each: (each.dag_id, each.reason)):
        first, *others = group
        tasks = ", ".join(each.task_id for each in (first, *others))
        say(f"\n{first.dag_id}: {first.advice} {tasks}", "cyan")
        lines = [
            ("Why", first.reason),
            ("Mode", f"{first.mode}, as {first.mode_is_known_because}."),
            ("Proof", first.proof and f"The same date and interval for {first.proof}."),
            *(("Changes" * (not n), each) for n, each in enumerate(first.changes)),
            ("Edit", first.edit and f"{first.file}: {first.edit}"),
        ]
        say("\n".join(f"  {label:<9}{text}" for label, text in lines if text))
    if any(each.proof for each in findings):
        say(f"\n{_STEPS}")


def _reached_at(url: str) -> Json:
    is_exposed = url.startswith("http:") and not is_loopback(url)
    return {"url": url} | ({"allow_http": True} if is_exposed else {})


def _toml_lines(findings: Sequence[Finding], airflow: Json) -> Iterator[str]:
    yield from ['name = "dagbell"', "", "[airflow]", *_lines_of(airflow)]
    proposed = {
        each.dag_id: each for each in sorted(findings, key=lambda f: f.dag_id) if each.workflow
    }
    if not proposed:
        yield from ["", "# No workflow is proposed. Run the command without --toml to see why."]
    for dag_id, finding in proposed.items():
        key = re.sub(r"[^A-Za-z0-9_-]", "-", dag_id).lstrip("_-")[:_MAX_KEY_LENGTH]
        key += "" if key == dag_id else digest(dag_id)[:4]
        secret = {"airflow.secret": f"dagbell/{key}/airflow"} if "url" in airflow else {}
        yield from ["", f"[workflows.{key}]"]
        yield from [f"# Proved against {finding.proof}."] * bool(finding.proof)
        yield from _lines_of((finding.workflow or {}) | secret)


def _lines_of(table: Json, prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        is_table = isinstance(value, dict)
        yield from (
            _lines_of(value, f"{key}.") if is_table else [f"{prefix}{key} = {as_toml(value)}"]
        )
