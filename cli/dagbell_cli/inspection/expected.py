"""`dagbell expected`: which IDs each deadline wanted, and what became of them."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, tzinfo
from itertools import islice
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from dagbell.contract.answers import ExpectedId
from dagbell.contract.questions import Question
from dagbell.core.errors import ConfigError
from dagbell.reading.deadlines import Deadlines
from dagbell.reading.screen import require_impersonal
from dagbell_cli.common.asking import Function, Json
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, ConfigPath, Name, WorkflowKey
from dagbell_cli.common.output import counted, say, show_json, show_table
from dagbell_cli.common.times import period, written

_MAX_WHY_LENGTH = 300


def expected(
    workflow: WorkflowKey,
    *,
    since: Annotated[
        str | None,
        typer.Option(help="The first deadline to show.", show_default="7d, or the oldest miss"),
    ] = None,
    excuse: Annotated[str | None, typer.Option(metavar="ID", help="Stop waiting for it.")] = None,
    why: Annotated[str | None, typer.Option(help="The reason for --excuse.")] = None,
    coming: Annotated[
        int | None,
        typer.Option("--next", min=1, max=1000, help="List this many coming deadlines, offline."),
    ] = None,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show which expected IDs came on time. Exits with 1 if one is missing."""
    if sum(each is not None for each in (since, excuse, coming)) > 1:
        raise ConfigError("Give only one of --since, --excuse and --next.")
    if bool(excuse) != bool(why and why.strip()):
        raise ConfigError("--excuse and --why go together.")
    deployment, (start, _) = Deployment.chosen(config, name), period(since)
    if coming:
        _show_coming(deployment, workflow, coming, as_json=as_json)
        return
    (names,) = deployment.triggers(workflow)
    function = Function(deployment, names)
    if excuse and why:
        _excuse(function, excuse, why, as_json=as_json)
    elif _show(list(answers_about_deadlines(function, start)), workflow, as_json=as_json):
        raise typer.Exit(FAILURE)


def answers_about_deadlines(function: Function, since: float | None = None) -> Iterator[Json]:
    yield (answer := function.ask(Question.EXPECTED, since=since, cursor=None))
    while answer["cursor"]:
        yield (answer := function.ask(Question.EXPECTED, since=since, cursor=answer["cursor"]))


def _show(answers: list[Json], workflow: str, *, as_json: bool) -> bool:
    """Returns whether an ID is missing."""
    ids = [ExpectedId(**each) for answer in answers for each in answer["ids"]]
    missing = list(dict.fromkeys(each.id for each in ids if each.state == "missing"))
    zone, coming = ZoneInfo(answers[-1]["timezone"]), answers[-1]["next"]
    if as_json:
        shown = [
            asdict(each)
            | {"due": written(each.due), "came_at": each.came_at and written(each.came_at)}
            for each in ids
        ]
        show_json({"ids": shown, "missing": missing, "next": list(map(written, coming))})
        return bool(missing)
    if ids:
        rows = ([_on(zone, e.due), e.id, e.state, e.why or _on(zone, e.came_at)] for e in ids)
        show_table(["Deadline", "ID", "State", "When or why"], rows)
    else:
        say("No deadline has passed since the watch began, or since --since.")
    say(f"Next: {', '.join(_on(zone, each) for each in coming)}.")
    if missing:
        say(
            f"Missing: {counted(len(missing), 'ID')}. If one is in its bucket, run `dagbell "
            f"catch-up {workflow}`. If it will never come, add --excuse ID --why TEXT.",
            "red",
        )
    return bool(missing)


def _excuse(function: Function, record_id: str, why: str, *, as_json: bool) -> None:
    if len(why) > _MAX_WHY_LENGTH:
        raise ConfigError(f"--why can have {_MAX_WHY_LENGTH} characters.")
    require_impersonal(why, "--why", ConfigError)
    answer = function.ask(Question.EXCUSE, record_id=record_id, why=why)
    if not answer["excused"]:
        key = function.names.workflow
        raise ConfigError(f"{key} expects no such ID. Copy one from `dagbell expected {key}`.")
    if as_json:
        show_json(answer)
    else:
        say(f"Excused {', '.join(answer['excused'])}. The alarm sees this within watch_minutes.")


def _show_coming(deployment: Deployment, workflow: str, count: int, *, as_json: bool) -> None:
    if not deployment.config:
        raise ConfigError("--next reads the configuration file, so it does not go with --name.")
    settings = deployment.settings_of(workflow)
    if not (rules := settings.expecting):
        raise ConfigError(f"{workflow} expects nothing. Add [workflows.{workflow}.expect].")
    zone = settings.shaping.zone
    deadlines = Deadlines(rules, zone)
    times = islice(deadlines.times_after(time.time()), count)
    coming = {due: [each.wanted for each in deadlines.expected_at(due)] for due in times}
    if as_json:
        show_json({"next": [{"due": written(due), "ids": ids} for due, ids in coming.items()]})
    else:
        rows = ([_on(zone, due), each] for due, ids in coming.items() for each in ids)
        show_table(["Deadline", "ID"], rows)


def _on(zone: tzinfo, seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds, zone):%a %Y-%m-%d %H:%M %Z}" if seconds else ""
