"""The sensor's and the trigger's own code, in Airflow's Python, against a failing DynamoDB."""

import json

import pytest

import rig
from dagbell.contract.tables import arrival_key
from fakes.server import Response, serving
from rig.processes import run
from rig.tools import tool_environment

SCRIPT = """
import asyncio, pathlib, time
from dagbell_airflow import RecordArrivalSensor
from dagbell_airflow.arrivals.trigger import RecordsArrived

async def main():
    trigger = RecordsArrived(
        aws_conn_id="failing", record_ids=["a"], since=None, interval=1, until=time.time() + 60
    )
    fired = asyncio.ensure_future(anext(trigger.run()))
    while not fired.done():
        pathlib.Path("loop-turned").touch()
        await asyncio.sleep(0.01)
    await fired

sensor = RecordArrivalSensor(task_id="wait", aws_conn_id="failing", record_id="a")
assert not sensor.poke({})
asyncio.run(main())
"""


@pytest.mark.parametrize(
    "environment", [pytest.param("mwaa-2.11.2", marks=pytest.mark.slow), "mwaa-3.3.1"]
)
def test_an_outage_fails_nothing_and_a_slow_answer_blocks_no_loop(environment, tmp_path):
    item = {"key": {"S": arrival_key("a")}, "arrived_at": {"N": "1"}, "expires_at": {"N": "1e10"}}
    # A look tries twice: the sensor's fails, and so does the trigger's first.
    failures, loop_turned = [Response(503, {})] * 4, []

    def dynamodb(_):
        if failures:
            return failures.pop()
        sign = tmp_path / "loop-turned"
        sign.unlink()
        loop_turned.append(rig.wait_until(sign.exists, what="the loop to turn", timeout=8))
        return Response(200, {"Responses": {"arrivals": [item]}})

    with serving(dynamodb) as url:
        extra = {"endpoint_url": url, "dagbell": {"arrivals_table": "arrivals"}}
        env = rig.isolated_environment() | {
            "AIRFLOW_HOME": str(tmp_path),
            "AIRFLOW_CONN_FAILING": json.dumps({"conn_type": "aws", "extra": extra}),
            "PYTHONPATH": "",
        }
        python = tool_environment(environment) / "bin/python"
        run([python, "-c", SCRIPT], env=env, cwd=tmp_path)

    assert loop_turned == [True]
