"""A daily DAG that knows nothing of dagbell. It loads on Airflow 3 and Airflow 2."""

from datetime import UTC, datetime

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task


@task
def load(day: str) -> list[str]:
    return [day]


with DAG(
    "load_sales",
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    # Its year is over, so that its schedule starts no runs beside those of the demo and the tests.
    end_date=datetime(2025, 12, 31, tzinfo=UTC),
    catchup=False,
    is_paused_upon_creation=False,
):
    load("{{ ds }}")
