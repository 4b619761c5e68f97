"""dagbell under the pins of each version of MWAA, which dev/rig/environments/README.md credits."""

import json
import re
import sys

import pytest

import rig
from rig.processes import run
from rig.tools import CHECKOUT, MWAA_ENVIRONMENTS, pins_of, tool_environment
from tests.support.installing import uv

pytestmark = pytest.mark.slow

PROJECT = CHECKOUT / "pyproject.toml"

each_mwaa = pytest.mark.parametrize("environment", MWAA_ENVIRONMENTS)


def pins_in(file):
    return set(re.findall(r"^\S+==\S+", file.read_text(), re.MULTILINE))


@each_mwaa
def test_the_airflow_extra_resolves_to_nothing_but_pinned_packages(environment, tmp_path):
    """A package that is not among our pins could be among MWAA's, and clash unseen."""
    pins, resolved = pins_of(environment), tmp_path / "resolved.txt"
    as_on_mwaa = ["--python-version=3.12", "--python-platform=linux", f"--constraints={pins}"]

    uv("pip", "compile", PROJECT, "--extra=airflow", *as_on_mwaa, "-o", resolved)

    assert f"apache-airflow=={environment.removeprefix('mwaa-')}" in pins_in(resolved)
    assert pins_in(resolved) <= pins_in(pins)


@each_mwaa
def test_the_command_works_beside_airflow_and_no_requirement_is_broken(environment, tmp_path):
    folder = tool_environment(environment)
    (tmp_path / "message.json").write_text('{"record_id": "ord_1"}')

    def dagbell(*arguments):
        env = rig.isolated_environment() | {"PYTHONPATH": ""}
        return run([folder / "bin/dagbell", *arguments], env=env, cwd=tmp_path)

    uv("pip", "check", "--python", folder)
    dagbell("init")

    assert "scan" in dagbell("airflow", "--help")
    assert json.loads(dagbell("check", "--json"))["valid"]
    assert "ord_1" in dagbell("try", "orders", "message.json")


@pytest.mark.parametrize("extra", ["cdk", "spanner"])
def test_an_extra_whose_code_logs_with_powertools_brings_it(extra, tmp_path):
    pins, resolved = CHECKOUT / "requirements-dev.txt", tmp_path / "resolved.txt"
    options = [f"--extra={extra}", f"--constraints={pins}", "--python", sys.executable]

    uv("pip", "compile", PROJECT, *options, "-o", resolved)

    assert "aws-lambda-powertools" in {pin.partition("==")[0] for pin in pins_in(resolved)}


def test_messages_are_read_alike_with_the_oldest_jmespath(tmp_path):
    uv("pip", "install", "--python", sys.executable, "--target", tmp_path, "jmespath==0.10.0")
    env = rig.isolated_environment() | {"PYTHONPATH": str(tmp_path)}
    version = "import jmespath; print(jmespath.__version__)"
    tests = [CHECKOUT / "tests/unit" / name for name in ("reading", "provider")]

    assert run([sys.executable, "-c", version], env=env).strip() == "0.10.0"
    run([sys.executable, "-m", "pytest", "-q", *tests], env=env, cwd=CHECKOUT, timeout=900)
