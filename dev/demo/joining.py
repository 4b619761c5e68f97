"""The scene in which a run waits for both of a day's files."""

import rig
from demo.stage import BUCKET, Stage

JOIN_WORKFLOW = "daily"
JOIN_DAG_ID = "build_daily"
JOIN_SETTINGS = """\
sources = [{ bucket = "landing", prefix = "day/" }]
id_format = "s3://landing/day/{date}/{file}"
logical_date = "{date}"
gather.key = "{date}"
gather.until = ["s3://landing/day/{date}/orders.csv", "s3://landing/day/{date}/customers.csv"]
gather.max_wait_seconds = 21600
"""

_DAY = "2025-12-02"


def two_files_are_joined(stage: Stage) -> None:
    workflow = stage.deployment.workflow(JOIN_WORKFLOW)
    orders = _upload(stage, workflow, "orders.csv")
    answer = stage.type("trace", orders, "--workflow", JOIN_WORKFLOW)
    stage.screen.claim(
        "Nothing has run, and `trace` names the file that is missing",
        holds=f"{_DAY}/customers.csv" in answer and not workflow.log("started"),
    )
    customers = _upload(stage, workflow, "customers.csv")
    with stage.screen.waiting("Waiting for Airflow to run the DAG"):
        run_id = workflow.wait_for_log("started", record_ids=[orders, customers])["run_id"]
        received = stage.airflow.wait_for_task(JOIN_DAG_ID, run_id)
    stage.screen.claim(
        f"{JOIN_DAG_ID} ran once, with both files and {{{{ ds }}}} = {_DAY}",
        holds=received == [_DAY] and len(workflow.log("started")) == 1,
    )


def _upload(stage: Stage, workflow: rig.Workflow, file: str) -> str:
    key = f"day/{_DAY}/{file}"
    record_id = f"s3://{BUCKET}/{key}"
    stage.screen.show(f"{record_id} is written")
    stage.deployment.aws.client("s3").put_object(Bucket=BUCKET, Key=key, Body=b"")
    with stage.screen.waiting("Waiting for the function"):
        workflow.wait_for_log("gathered", record_ids=[record_id])
    return record_id
