"""Commands are imported only when they are used, and nobody should notice but for the speed."""

import subprocess
import sys
from importlib import metadata

import pytest
from typer.main import get_command

from dagbell_cli.main import app

FOR_AWS_AND_AIRFLOW = {"boto3", "botocore.client", "urllib3", "moto", "aws_lambda_powertools"}
FOR_OTHER_WORK = {"aws_cdk", "croniter", "jsonschema", "ijson", "phonenumbers", "rich.progress"}
WITH_ITS_MODULES = """
import atexit, runpy, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
runpy.run_module("dagbell_cli", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("arguments", "needed", "needless"),
    [
        (["--help"], "dagbell_cli.main", {"pydantic", "dagbell.config"}),
        (["check"], "dagbell_cli.setup.check", {"typer.rich_utils", "dagbell_cli.trying"}),
        (["try", "orders", "ord_1"], "dagbell_cli.trying.command", {"rich", "dagbell.airflow"}),
    ],
)
def test_an_offline_command_imports_no_heavy_library_that_it_does_not_need(
    dagbell, arguments, needed, needless
):
    dagbell("init")

    command = [sys.executable, "-c", WITH_ITS_MODULES, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = set(done.stderr.splitlines()[-1].split())
    assert needed in imported
    assert not imported & (FOR_AWS_AND_AIRFLOW | FOR_OTHER_WORK | needless)


@pytest.mark.parametrize("arguments", [["--help"], []])
def test_the_help_lists_each_command_with_its_own_summary(dagbell, arguments):
    listing = " ".join(dagbell(*arguments).output.replace("│", " ").split())

    for name, command in get_command(app).commands.items():
        summary = command.help.partition("\n\n")[0]
        assert f"{name} {summary}" in listing


@pytest.mark.parametrize(("typed", "meant"), [(["chek"], "'check'"), (["dlq", "lst"], "'list'")])
def test_a_mistyped_command_gets_a_suggestion(dagbell, typed, meant):
    result = dagbell(*typed)

    assert result.exit_code == 2
    assert f"Did you mean {meant}?" in result.stderr


def test_the_version_is_that_of_the_installed_package(dagbell):
    assert dagbell("--version").stdout == f"{metadata.version('dagbell')}\n"
