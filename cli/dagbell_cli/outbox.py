"""`dagbell outbox ddl`, and `dagbell outbox relay`, which polls more often than the Lambda."""

import signal
import threading
from importlib.util import find_spec
from typing import Annotated

import typer

from dagbell.config import DEFAULT_PATH, load_config
from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.core.errors import ConfigError, DagbellError
from dagbell.outbox.sql import statement
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import ConfigPath
from dagbell_cli.common.output import counted, say


def ddl(
    *,
    roles: Annotated[
        bool, typer.Option("--roles", help="Print the database roles instead.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Print the statements that create the outbox's table and index."""
    spanner = (
        load_config(config or DEFAULT_PATH).spanner if config or DEFAULT_PATH.exists() else None
    )
    say(
        statement(
            "roles" if roles else "schema", spanner.table if spanner else DEFAULT_OUTBOX_TABLE
        )
        + ";"
    )


def relay(
    *,
    once: Annotated[bool, typer.Option("--once", help="Send the due rows, then exit.")] = False,
    config: ConfigPath = None,
) -> None:
    """Send the outbox's due rows to their queues, until SIGTERM or Ctrl-C."""
    loaded = load_config(config or DEFAULT_PATH)
    settings = loaded.relay_settings()
    if not (
        find_spec("google") and find_spec("google.cloud") and find_spec("google.cloud.spanner_v1")
    ):
        raise ConfigError("The relay needs the spanner extra: install dagbell as dagbell[spanner].")
    from dagbell.outbox.worker import Worker  # noqa: PLC0415 (it needs that extra)

    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    worker = Worker(settings, Deployment(loaded.name, loaded).session, federated=False)
    if not once:
        worker.run_until(stop)
        return
    statuses = worker.run_once(stop.is_set)
    say(f"{counted(statuses['done'], 'row')} done, {statuses['dead']:,} dead.", to_stderr=True)
    if statuses["pending"]:
        raise DagbellError(
            "Some rows could not be sent, and will be tried again. Check your access to SQS."
        )
