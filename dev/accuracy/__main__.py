"""Prints the table of accuracy in docs/how-to/cleaning-up.md.

The sentences and their labels are data/synth_dataset_v2.json of Microsoft's presidio-research
(https://github.com/microsoft/presidio-research, MIT licence). The identities in it come from Fake
Name Generator (CC BY-SA 3.0 US). The file is no part of dagbell: download it, and give its path.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from accuracy.machine_text import ids_and_times, log_lines
from dagbell_cli.airflow.detection import kinds_in, kinds_in_log_line

Detector = Callable[[str], set[str]]
Sentence = tuple[str, set[str]]  # Its text, and its labels.

_GENERATED = 10_000
# Each label of the data, with its row's name and the scan's name for it.
_KINDS = {
    "EMAIL_ADDRESS": ("E-mail addresses", "e-mail address"),
    "CREDIT_CARD": ("Card numbers", "card number"),
    "IBAN_CODE": ("IBANs", "IBAN"),
    "US_SSN": ("US social security numbers", "social security number"),
    "PHONE_NUMBER": ("Phone numbers", "phone number"),
}


def main(
    data: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="synth_dataset_v2.json")
    ],
    every: Annotated[int, typer.Option(min=1, help="2 takes the first, third and so on.")] = 1,
) -> None:
    """Count the labelled sentences in which the scan finds the label's kind of personal data."""
    typer.echo("| Sentences with | Found in a stored value | Found in a log |\n|---|---|---|")
    for row in _rows(_sentences(data)[::every]):
        typer.echo(f"| {' | '.join(row)} |")


def _sentences(data: Path) -> list[Sentence]:
    try:
        return [
            (each["full_text"], {span["entity_type"] for span in each["spans"]})
            for each in json.loads(data.read_bytes())
        ]
    except (ValueError, KeyError, TypeError):
        raise typer.BadParameter("It must be a JSON list with full_text and spans.") from None


def _rows(sentences: Sequence[Sentence]) -> Iterator[list[str]]:
    detectors = (kinds_in, _kinds_when_printed)
    for label, (name, kind) in _KINDS.items():
        texts = [text for text, labels in sentences if label in labels]
        yield [name, *(_share(texts, each, kind) for each in detectors)]
    clean = [text for text, labels in sentences if not labels & _KINDS.keys()]
    yield ["None of these (false findings)", *(_share(clean, each) for each in detectors)]
    values, lines = list(ids_and_times(_GENERATED)), list(log_lines(_GENERATED))
    yield ["Generated UUIDs and times (false)", *(_share(values, each) for each in detectors)]
    yield ["Generated log lines (false)", "", _share(lines, kinds_in_log_line)]


def _kinds_when_printed(text: str) -> set[str]:
    """As Airflow 3 logs a message that a task prints: JSON, inside a repr, inside JSON."""
    printed = repr({"Body": json.dumps({"text": text})})
    return kinds_in_log_line(json.dumps({"timestamp": "2026-12-24T05:00:00Z", "event": printed}))


def _share(texts: Sequence[str], detect: Detector, kind: str | None = None) -> str:
    found = sum(kind in kinds if kind else bool(kinds) for kinds in map(detect, texts))
    return f"{found:,} of {len(texts):,}"


if __name__ == "__main__":
    typer.run(main)
