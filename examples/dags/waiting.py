"""DAGs that wait for a message half-way, and hold no worker slot meanwhile."""

from airflow.sdk import dag, task

from dagbell_airflow import RecordIdSensor


@task
def ship(record_id: str) -> str:
    return f"shipped {record_id}"


@dag(schedule=None)
def example_deferring() -> None:
    paid = RecordIdSensor(task_id="paid", aws_conn_id="dagbell_payments", poke_interval=10)
    ship.expand(record_id=paid.output)


@dag(schedule=None)
def example_rescheduling() -> None:
    """For an Airflow without a triggerer."""
    paid = RecordIdSensor(
        task_id="paid", aws_conn_id="dagbell_refunds", mode="reschedule", poke_interval=10
    )
    ship.expand(record_id=paid.output)


example_deferring()
example_rescheduling()
