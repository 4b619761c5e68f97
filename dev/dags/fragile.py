"""DAGs with a bug, which the demo and the tests fix in their own copy of this file."""

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task


@task
def book(**context: object) -> list[int]:
    """It fails on an ID that ends in a letter, such as ord_7b."""
    numbers = [each.partition("_")[2] for each in context["dag_run"].conf["record_ids"]]
    return [int(number) for number in numbers]


for dag_id in ("book_orders", "book_invoices"):
    with DAG(dag_id, schedule=None, is_paused_upon_creation=False):
        book()
