"""`dagbell outbox ddl`: the statements that set up the Spanner outbox."""

from typing import Annotated

import typer

from dagbell.config import DEFAULT_PATH, load_config
from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.outbox.sql import statement
from dagbell_cli.common.options import ConfigPath
from dagbell_cli.common.output import say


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
