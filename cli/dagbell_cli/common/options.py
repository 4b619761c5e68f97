"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from dagbell.config import DEFAULT_PATH

ConfigPath = Annotated[
    Path | None,
    typer.Option("--config", help="The configuration file.", show_default=str(DEFAULT_PATH)),
]
Name = Annotated[
    str | None, typer.Option("--name", help="The deployment's name, if you have no config file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and do nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without being asked.")]
WorkflowKey = Annotated[str, typer.Argument(help="The workflow's key.", show_default=False)]
OptionalWorkflow = Annotated[str | None, typer.Argument(help="One workflow, instead of all.")]

# For the commands that read a file of IDs.
IdFile = typer.Option(help="A list, CSV, TSV, JSON or JSON Lines file. - is standard input.")
Column = Annotated[
    str | None, typer.Option(help="The IDs' column, by name or number, or their JSON field.")
]
NoHeader = Annotated[bool, typer.Option("--no-header", help="The first row is data.")]
WholeLines = Annotated[
    bool, typer.Option("--whole-lines", help="Each line of --file is one ID, as it is written.")
]

# For the commands that call Airflow themselves.
Url = Annotated[str | None, typer.Option(envvar="DAGBELL_AIRFLOW_URL", help="Airflow's base URL.")]
Username = Annotated[
    str | None,
    typer.Option(
        envvar="DAGBELL_AIRFLOW_USERNAME",
        help="The Airflow user. Its password is asked for, or read from DAGBELL_AIRFLOW_PASSWORD. "
        "Instead of a user, you can set DAGBELL_AIRFLOW_TOKEN, or DAGBELL_AIRFLOW_CLIENT_ID and "
        "DAGBELL_AIRFLOW_CLIENT_SECRET.",
    ),
]
Mwaa = Annotated[
    str | None, typer.Option(help="An MWAA environment, in place of a URL and a user.")
]
CaBundle = Annotated[
    Path | None,
    typer.Option(
        envvar="DAGBELL_AIRFLOW_CA_BUNDLE",
        exists=True,
        dir_okay=False,
        help="The PEM file of the private authority that signed Airflow's certificate.",
    ),
]
