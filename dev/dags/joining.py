"""A DAG that needs both of a day's files, and knows nothing of dagbell."""

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task


@task(retries=3, retry_delay=1)
def build(day: str) -> list[str]:
    return [day]


with DAG("build_daily", schedule=None, is_paused_upon_creation=False):
    build("{{ ds }}")
