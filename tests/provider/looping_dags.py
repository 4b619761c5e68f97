"""A DAG for Airflow 3.4, in which one task has several instances that no map index tells apart."""

# ruff: noqa: T201 (a task prints to its log)

from airflow.sdk import DAG, task, task_group

with DAG("looping", schedule=None):

    @task_group
    def rounds():
        @task
        def receive(n, *, loop, task_state_store=None):
            """Only the second round stores and prints what it should not."""
            if loop.index == 1:
                return "harmless"
            print("Paid with 4111111111111111")
            task_state_store.set("last", "DE89370400440532013000")
            return {"ReceiptHandle": "r", "Body": f"looped-{n}@example.com"}

        single = receive.override(task_id="single")(0)
        receive.override(task_id="mapped").expand(n=[1, 2]) >> single  # A loop must have one end.

    rounds.loop(max_iterations=2)
