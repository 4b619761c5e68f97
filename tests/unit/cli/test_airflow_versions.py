"""What the `dagbell airflow` commands say about the release of Airflow that they meet."""

import pytest

from dagbell.airflow.auth import NEWEST_TESTED_VERSION
from fakes.server import Response
from rig.tools import NEWEST_AIRFLOW
from tests.support import airflow_store

store = airflow_store.store


def test_the_newest_tested_version_is_the_one_that_the_rig_runs():
    assert NEWEST_AIRFLOW.startswith(f"airflow-{NEWEST_TESTED_VERSION}.")


@pytest.mark.parametrize("command", [["scan"], ["scrub", "--older-than", "1d"], ["access"]])
@pytest.mark.parametrize(
    ("release", "warns"), [("3.4.9", False), ("3.5.0b1", True), ("3.10.0", True), ("4.0.0", True)]
)
def test_a_release_newer_than_any_tested_is_read_after_a_warning(
    store, dagbell, command, release, warns
):
    store.airflow.release = release

    result = dagbell("airflow", *command)

    assert result.exit_code == 0
    assert (f"Airflow {release} is newer than 3.4" in result.stderr) is warns


@pytest.mark.parametrize(
    ("status", "cause", "other"), [(401, "no token", "admin"), (403, "admin", "no token")]
)
def test_an_old_fab_provider_is_told_from_a_user_who_is_no_admin(
    store, dagbell, status, cause, other
):
    store.interfere = lambda path, _: Response(status, {}) if "/fab/" in path else None

    result = dagbell("airflow", "access")

    assert result.exit_code == 1
    assert cause in result.stderr
    assert other not in result.stderr
