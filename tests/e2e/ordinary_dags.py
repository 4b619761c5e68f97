"""DAGs as teams already have them. They import nothing of dagbell's, and ignore record_ids."""

# ruff: noqa: AIR311 - the fallback imports are for Airflow 2.

from datetime import UTC, datetime

try:
    from airflow.sdk import DAG, Param, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models.param import Param

NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC)


@task(retries=3, retry_delay=1)
def show(*values):
    return list(values)


with DAG(
    "load_file",
    schedule=None,
    is_paused_upon_creation=False,
    params={
        "bucket": Param(type="string"),
        "key": Param(type="string", pattern=r"\.csv$"),
        "env": Param(type="string", enum=["dev", "prod"]),
        "limit": 10,
    },
):
    show("{{ params.bucket }}", "{{ params.key }}", "{{ params.env }}")

# Its schedule takes New Year's Day, and leaves the other days of the year free.
with DAG(
    "load_day",
    schedule="@yearly",
    start_date=NEW_YEAR,
    end_date=datetime(2025, 12, 31, tzinfo=UTC),
    catchup=True,
    is_paused_upon_creation=False,
):
    show("{{ ds }}")

with DAG(
    "dated_in_default_args",
    schedule=None,
    default_args={"start_date": NEW_YEAR},
    is_paused_upon_creation=False,
):
    show("{{ ds }}")

with DAG("two_steps", schedule=None, start_date=NEW_YEAR, is_paused_upon_creation=False):
    show.override(task_id="first")() >> show.override(task_id="second")()
