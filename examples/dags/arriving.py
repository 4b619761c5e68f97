"""DAGs in which each run waits for records of its own, and holds no worker slot meanwhile."""

from datetime import UTC, datetime, timedelta

from airflow.sdk import dag, task

from dagbell_airflow import RecordArrivalSensor, record_ids, record_ids_params


@dag(schedule=None, params=record_ids_params(r"ord_\w+"))
def example_paid_orders() -> None:
    """An order starts the run. Its payment may come before or after that."""

    @task
    def ship(record_id: str) -> str:
        return f"shipped {record_id}"

    paid = RecordArrivalSensor(
        task_id="paid",
        aws_conn_id="dagbell_arrivals",
        record_id=record_ids(),
        poke_interval=10,
        timeout=timedelta(days=3),
    )
    ship.expand(record_id=paid.output)


@dag(
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    is_paused_upon_creation=True,
)
def example_todays_file() -> None:
    """The file has the same name every day, so `since` keeps yesterday's from counting."""

    @task
    def load() -> None:
        print("Load the file here.")

    landed = RecordArrivalSensor(
        task_id="landed",
        aws_conn_id="dagbell_arrivals",
        record_id="s3://landing/incoming/data.csv",
        since="{{ data_interval_end }}",
        timeout=timedelta(hours=12),
    )
    landed >> load()


example_paid_orders()
example_todays_file()
