"""The docs name everything that exists, and their examples work."""

import re
import tomllib
from pathlib import Path

import boto3
import pytest
from typer.main import get_command

from dagbell.config import parse_config
from dagbell.config.schema import Table
from dagbell.contract.metrics import Metric, OutboxMetric
from dagbell.core.reasons import Reason
from dagbell_cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT = {page.name: page.read_text() for page in PAGES}


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", TEXT[page], re.DOTALL)


@pytest.mark.parametrize(
    ("page", "example"), [(p, b) for p in TEXT for b in blocks("toml", p)], ids=lambda v: v[:20]
)
def test_each_configuration_example_is_valid(page, example):
    """An example may leave out what the smallest file has."""
    smallest = tomllib.loads((ROOT / "dagbell.toml").read_text())

    assert parse_config(smallest | tomllib.loads(example), Path(page)).workflows


def test_the_publishing_example_runs(mocked_aws):
    sqs = boto3.client("sqs")
    sqs.create_queue(QueueName="acme-orders")

    exec(blocks("python", "messages.md")[0], {})

    depth = sqs.get_queue_attributes(QueueUrl="acme-orders", AttributeNames=["All"])
    assert depth["Attributes"]["ApproximateNumberOfMessages"] == "101"


def test_every_key_is_documented_with_its_default():
    rows = TEXT["configuration.md"].splitlines()
    for table in Table.__subclasses__():
        for key, field in table.model_fields.items():
            mentions = [row for row in rows if re.search(rf"`\[?{key}\b", row)]
            assert mentions, key
            if isinstance(field.default, int | float | str) and field.default != "":
                assert any(
                    f"| `{str(field.default).lower()}` |" in row.lower() for row in mentions
                ), key


def test_every_reason_metric_and_command_is_documented():
    for name in (
        *Metric,
        *OutboxMetric,
        *(each for kind in Reason.__subclasses__() for each in kind),
    ):
        assert f"`{name}`" in TEXT["runbook.md"] + TEXT["spanner.md"]
    for command in get_command(app).commands:
        assert f"`dagbell {command}" in TEXT["cli.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
