"""`dagbell airflow scrub`: deletes the message payloads that sensors left in XCom."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer

from dagbell.core.errors import DagbellError
from dagbell_cli.airflow import xcoms
from dagbell_cli.airflow.api import Api, Json, path_of
from dagbell_cli.airflow.listings import Gaps, Reader
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, CaBundle, DryRun, Mwaa, Url, Username, Yes
from dagbell_cli.common.output import (
    confirm,
    counted,
    say,
    show_json,
    show_table,
    warn,
    with_progress,
)
from dagbell_cli.common.times import seconds_since

_FIRST_THAT_DELETES = "3.2"
_UNREAD = "they could not be read"
_BEYOND_REACH = (
    "This does not remove run conf, asset events, the audit log, task or asset state, archive "
    "tables, task logs, what tasks copied out of a message, objects of a custom XCom backend, or "
    "backups."
)


def scrub(
    *,
    older_than: Annotated[str, typer.Option(help="Only entries at least this old, as in 30d.")],
    url: Url = None,
    username: Username = None,
    mwaa: Mwaa = None,
    ca_bundle: CaBundle = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Delete SQS messages from the XCom of finished runs. Shows the plan first."""
    cutoff = time.time() - seconds_since(older_than, "--older-than")
    api = Api(url, username, mwaa, ca_bundle)
    cannot_delete = api.is_airflow_2 or api.session.is_older_than(_FIRST_THAT_DELETES)
    if cannot_delete:
        warn(
            f"Deleting XCom through the API needs Airflow {_FIRST_THAT_DELETES}, and this is "
            f"{api.session.version}. Only the plan can be shown."
        )
    gaps = Gaps()
    with gaps.noting():
        api.require_every_dag()
    planned: Counter[tuple[str, str, str]] = Counter()
    kept: Counter[str] = Counter()
    deleted = 0
    # Deleting while paging would shift the pages, and the plan can be too long for memory.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        for entry in _payloads(Reader(api, gaps), cutoff, kept):
            planned[entry["dag_id"], entry["task_id"], entry["key"]] += 1
            spool.write(json.dumps(entry) + "\n")
        plan = [
            {"dag_id": dag, "task_id": task, "key": key, "count": n}
            for (dag, task, key), n in planned.items()
        ]
        if plan and not as_json:
            show_table(["DAG", "Task", "Key", "Entries"], (list(each.values()) for each in plan))
        if plan and not dry_run:
            if cannot_delete:
                raise DagbellError(
                    f"Airflow {api.session.version}'s API cannot delete XCom. "
                    "See `airflow db clean --skip-archive`."
                )
            confirm(f"Delete these {planned.total():,} for good?", yes=yes)
            spool.seek(0)
            for entry in with_progress(map(json.loads, spool), "Deleting", planned.total()):
                if _is_finished(api, entry):  # Somebody may have restarted the run since.
                    deleted += xcoms.delete(api, entry)
                else:
                    kept["their run is still going"] += 1

    if unread := gaps.counts.total():
        kept[_UNREAD] = unread
    report: Json = {"plan": plan, "deleted": deleted, "kept": kept, "unread": str(gaps) or None}
    report["note"] = _BEYOND_REACH
    show_json(report) if as_json else _show(report, dry_run=dry_run)
    if gaps:
        raise typer.Exit(FAILURE)


def _show(report: Json, *, dry_run: bool) -> None:
    planned = sum(each["count"] for each in report["plan"])
    done = "Would delete" if dry_run else f"Deleted {report['deleted']:,} of"
    say(f"{done} {counted(planned, 'message payload')}.")
    for why, count in report["kept"].items():
        say(f"Kept {count:,}, as {why}.", "yellow")
    if report["unread"]:
        warn(f"Payloads may remain in what could not be read. {report['unread']}")
    say(report["note"])


def _payloads(reader: Reader, cutoff: float, kept: Counter[str]) -> Iterator[Json]:
    for entry in xcoms.entries(reader):
        if datetime.fromisoformat(entry["timestamp"]).timestamp() > cutoff:
            continue
        with reader.gaps.noting(1):
            if not xcoms.is_payload(xcoms.value_of(reader.api, entry)):
                continue
            if _is_finished(reader.api, entry):
                yield entry
            else:
                kept["their run is still going"] += 1


def _is_finished(api: Api, entry: Json) -> bool:
    run = api.call("GET", path_of("dags", entry["dag_id"], "dagRuns", entry["run_id"]))
    return run is not None and run["state"] in {"success", "failed"}
