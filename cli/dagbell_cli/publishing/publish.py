"""`dagbell publish`: sends record IDs to a workflow, from the command line or from a file."""

import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from dagbell import Publisher
from dagbell.config import DEFAULT_PATH
from dagbell.core.errors import ConfigError, PublishError
from dagbell.core.reasons import RejectError
from dagbell.reading.ids import record_id
from dagbell.reading.rules import ReadingRules
from dagbell.reading.screen import screen_warning
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import resumable
from dagbell_cli.common.options import (
    AsJson,
    Column,
    ConfigPath,
    DryRun,
    IdFile,
    Name,
    NoHeader,
    WholeLines,
    WorkflowKey,
)
from dagbell_cli.common.output import counted, say, show_json, warn, with_progress
from dagbell_cli.publishing.backfill import Backfill, spooled
from dagbell_cli.publishing.id_files.lines import Layout
from dagbell_cli.publishing.id_files.reader import explanation, read_ids
from dagbell_cli.publishing.preview import as_sources_send_them, fitting, show_preview

Events = Iterable[tuple[list[str], str]]


def publish(
    workflow: WorkflowKey,
    record_ids: Annotated[list[str] | None, typer.Argument(help="The IDs of one event.")] = None,
    *,
    file: Annotated[Path | None, IdFile] = None,
    column: Column = None,
    no_header: NoHeader = False,
    whole_lines: WholeLines = False,
    ids_per_run: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many IDs of --file go in each run.",
            show_default="the workflow's max_ids_per_run",
        ),
    ] = None,
    event_id: Annotated[
        str | None,
        typer.Option(help="Reuse an event ID to retry safely. A new one runs the IDs again."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="The FIFO group.", show_default="the first ID")
    ] = None,
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Publish record IDs as one event, or a whole file of them as many."""
    if bool(record_ids) == bool(file):
        raise ConfigError("Give either record IDs or --file.")
    if not file and (column or no_header or whole_lines or ids_per_run):
        raise ConfigError("--column, --no-header, --whole-lines and --ids-per-run go with --file.")
    layout = Layout(column, no_header, whole_lines)
    needs_no_deployment = dry_run and not (config or name or DEFAULT_PATH.exists())
    deployment = Deployment("", None) if needs_no_deployment else Deployment.chosen(config, name)
    settings = deployment.settings_of(workflow)
    rules, shaping = settings.reading_rules, settings.shaping

    if file:
        checked = read_ids(file, layout, rules.id_pattern, rules.screen)
    else:
        checked = _checked_arguments(record_ids or [], rules)
    checked = as_sources_send_them(checked, settings)
    with spooled(with_progress(_warning_once(fitting(checked, shaping), rules), "Checking")) as ids:
        if not ids.count:
            raise ConfigError(f"{file} holds no IDs.")
        if dry_run:
            show_preview(ids, shaping, as_json=as_json)
            return
        if file:
            event_id = event_id or ids.default_name
            events = _backfill_events(ids, event_id, ids_per_run or settings.max_ids_per_run)
        else:
            event_id = event_id or str(uuid.uuid4())
            events = [(list(ids.record_ids()), event_id)]
        queue = deployment.workflow(workflow).queue
        publisher = Publisher(deployment.queue_url(queue), client=deployment.sqs)
        remedy = f"Run the command again with --event-id {event_id}, and nothing will run twice."
        with resumable(remedy, PublishError):
            sent = publisher.publish_many(events, group=group)

    if as_json:
        show_json({"queue": queue, "event_id": event_id, "count": ids.count, "events": sent})
    elif file:
        say(
            f"Published {counted(ids.count, 'ID')} to {queue} as {counted(sent, 'event')}, from "
            f"{event_id}/1.\nRepeating this command starts nothing new. To run these IDs a second "
            "time, give a new --event-id."
        )
    else:
        say(f"Published {counted(ids.count, 'ID')} to {queue} as event {event_id}.")


def _checked_arguments(values: list[str], rules: ReadingRules) -> Iterator[str]:
    for position, value in enumerate(values, start=1):
        try:
            yield record_id(value, rules.id_pattern, rules.screen)
        except RejectError as error:
            raise ConfigError(f"ID {position}: {explanation(error)} Nothing was sent.") from None


def _warning_once(record_ids: Iterable[str], rules: ReadingRules) -> Iterator[str]:
    """Pass the IDs on, and warn if the screen would refuse others of the same shape."""
    warning = None
    for each in record_ids:
        if not warning and (warning := screen_warning(each, rules.id_pattern, rules.screen)):
            warn(warning)
        yield each


def _backfill_events(ids: Backfill, name: str, ids_per_event: int) -> Events:
    total = -(-ids.count // ids_per_event)
    return with_progress(ids.events(name, ids_per_event), "Publishing", total)
