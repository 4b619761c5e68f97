"""The options of the commands that read a file of IDs."""

from typing import Annotated

import typer

IdFile = typer.Option(help="A list, CSV, TSV, JSON or JSON Lines file. - is standard input.")
Column = Annotated[
    str | None, typer.Option(help="The IDs' column, by name or number, or their JSON field.")
]
NoHeader = Annotated[bool, typer.Option("--no-header", help="The first row is data.")]
WholeLines = Annotated[
    bool, typer.Option("--whole-lines", help="Each line of --file is one ID, as it is written.")
]
