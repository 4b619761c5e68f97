"""Runs `dagbell airflow scan` and `scrub` every day. It starts paused, because `scrub` deletes.

The connection `dagbell_cleanup` has Airflow's base URL as its host, with a login and password.
"""

import os
import subprocess
import sys
from datetime import UTC, datetime

from airflow.sdk import Connection, dag, task


@task
def clean_up(*arguments: str) -> None:
    # The password is read here and not by a template, so that it is never a rendered field.
    connection = Connection.get("dagbell_cleanup")
    login = {
        "DAGBELL_AIRFLOW_URL": connection.host,
        "DAGBELL_AIRFLOW_USERNAME": connection.login,
        "DAGBELL_AIRFLOW_PASSWORD": connection.password,
    }
    command = [sys.executable, "-m", "dagbell_cli", "airflow", *arguments]
    # Its output goes to the task's log. It holds counts, and never a value.
    subprocess.run(command, env=os.environ | login, stderr=subprocess.STDOUT, check=True)  # noqa: S603


@dag(
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=True,
)
def example_cleaning_up() -> None:
    # Two days, so that a late or missed run leaves no gap. Findings fail the task.
    clean_up.override(task_id="scan")("scan", "--logs", "--since=2d", "--fail-on-findings")
    clean_up.override(task_id="scrub")("scrub", "--older-than=30d", "--yes")


example_cleaning_up()
