"""Counts a month's bill from a synthesised stack and a simulated workflow, at list prices."""

from collections.abc import Iterable
from pathlib import Path

from dagbell.contract.metrics import NAMESPACE
from incidents.stack import Json, Stack, synthesised
from incidents.stage import START, Recording, Stage
from simulation import prices
from simulation.world import DAG_ID

WORKFLOWS = 25
FILE = f"""
name = "acme"
dashboards = "overview"
airflow = {{ url = "http://127.0.0.1", secret = "airflow" }}
defaults = {{ dag_id = "{DAG_ID}" }}
""" + "".join(f"[workflows.w{number}]\n" for number in range(WORKFLOWS))

_HOURS = 30 * 24
# These two are assumed, as a simulation has neither Lambda's pollers nor its timing.
_POLLS_AN_HOUR = 5 * 180
_SECONDS_AN_INVOCATION = 0.5


def bill(stack: Stack, minutes_between_messages: int | None, days: int = 30) -> dict[str, float]:
    """One workflow's. Fewer days are scaled up, and the hour after the deployment is left out."""
    recording = Recording()
    stage = Stage(stack, "w0", recording)
    stage.minutes_between_messages = minutes_between_messages
    hours = days * 24
    stage.play({}, (hours + 1) * 60)
    metric_hours = recording.metrics.hours_with_data(NAMESPACE, "Workflow", START + 3600)
    scale, writes = _HOURS / (hours + 1), stage.dynamodb.calls["put_item"]
    invocations, reads = stage.invocations, stage.dynamodb.calls.total() - writes
    messages = stage.queue.sent * 3  # Each is sent, received and deleted.
    usage = (
        invocations * (prices.LAMBDA_REQUEST + _SECONDS_AN_INVOCATION * prices.LAMBDA_SECOND)
        + (recording.log_bytes + invocations * prices.BYTES_THAT_LAMBDA_LOGS) * prices.LOG_BYTE
        + (stage.sqs.calls.total() + messages) * prices.SQS_REQUEST
        + writes * prices.WRITE
        + reads * prices.READ
    )
    return {
        "Alarms": _price_of(_alarms_of(stack, "w0")),
        "Metrics": metric_hours / hours * prices.METRIC,
        "Secret": prices.SECRET,
        "Polling": _POLLS_AN_HOUR * _HOURS * prices.SQS_REQUEST,
        "Lambda, logs and requests": usage * scale,
    }


def shared_bill(stack: Stack) -> dict[str, float]:
    """While all is well, the only metric of the stack's that has data is `Watched`."""
    return {
        "Dashboards": len(stack.dashboards) * prices.DASHBOARD,
        "Alarms": _price_of(_alarms_of(stack, "_stack")),
        "Metrics": prices.METRIC,
    }


def rows(folder: Path) -> list[tuple[str, dict[str, float]]]:
    stack = synthesised(folder, FILE)
    idle, shared = bill(stack, None), shared_bill(stack)
    every = {item: WORKFLOWS * idle.get(item, 0) + shared.get(item, 0) for item in shared | idle}
    return [
        ("An idle workflow", idle),
        ("With a message every ten minutes", bill(stack, 10)),
        ("The stack, once", shared),
        (f"{WORKFLOWS} idle workflows", every),
    ]


def _alarms_of(stack: Stack, owner: str) -> Iterable[Json]:
    return (alarm for name, alarm in stack.alarms.items() if name.split("/")[1] == owner)


def _price_of(alarms: Iterable[Json]) -> float:
    metrics = (sum("MetricStat" in m for m in each.get("Metrics", [])) or 1 for each in alarms)
    return sum(metrics) * prices.ALARM_METRIC
