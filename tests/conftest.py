"""Rules for every test: no real AWS account, and no silent skips in CI."""

import os
import platform

import pytest

import rig
from rig.tools import LAMBDA_PYTHON_VERSION, lambda_python

pytest_plugins = ["tests.support.economies", "tests.support.fixtures", "tests.support.grouping"]


def pytest_configure(config):
    """Isolate before collection, as importing CDK or boto3 already reads the environment."""
    isolated = rig.isolated_environment()
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name in os.environ.keys() - isolated.keys():
        patch.delenv(name)
    for name, value in isolated.items():
        patch.setenv(name, value)
    patch.setenv("XDG_CACHE_HOME", str(config.rootpath / ".rig/cache"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing prerequisite is a skip on a laptop, and stays a failure in CI."""
    report = yield
    is_unavailable = call.excinfo is not None and call.excinfo.errisinstance(rig.Unavailable)
    if is_unavailable and os.environ.get("CI", "").lower() != "true":
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, str(call.excinfo.value))
    return report


def pytest_terminal_summary(terminalreporter):
    if not lambda_python():
        terminalreporter.write_line(
            f"Python {LAMBDA_PYTHON_VERSION}, which Lambda runs, was not found. Any end-to-end "
            f"tests ran the functions on Python {platform.python_version()} instead.",
            yellow=True,
        )
