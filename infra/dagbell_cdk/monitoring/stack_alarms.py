"""The alarms that all the watches of a stack share. They cost the same for any number."""

import math
from collections.abc import Iterator, Sequence

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sns as sns

from dagbell.config import Config
from dagbell.contract.metrics import NAMESPACE, StackMetric, airflow_dimensions, stack_dimensions
from dagbell.contract.names import stack_alarm_prefix
from dagbell_cdk.monitoring.alarms import KEEPS_STATE, Plan, add_alarm
from dagbell_cdk.monitoring.nested_stack import nested_stack_of
from dagbell_cdk.monitoring.signals import PERIOD_MINUTES, metric_of


def add_stack_alarms(
    stack: Stack, config: Config, topic: sns.ITopic
) -> dict[str, cloudwatch.Alarm]:
    """Returns them by name."""
    intervals = [each.watch_minutes for each in config.workflows.values() if each.has_watch]
    prefix = stack_alarm_prefix(config.name)
    return {
        prefix + plan.kind: add_alarm(nested_stack_of(stack), prefix, plan, topic)
        for plan in (_plans(config, intervals) if intervals else ())
    }


def _plans(config: Config, intervals: Sequence[int]) -> Iterator[Plan]:
    minutes = math.lcm(PERIOD_MINUTES, *intervals)  # Each watch reports equally often in each.
    where = stack_dimensions(config.name)
    yield Plan(
        "watch-silent",
        # Silence counts only after a report, so that a new stack does not ring.
        _total(StackMetric.WATCHED, where, "IF(RUNNING_SUM(FILL(m,0)) > 0, FILL(m,0))", minutes),
        "A workflow's watch has stopped, or can no longer read its runs, so that workflow's alarms "
        "about runs know nothing. Run `dagbell status` to see which, and then `dagbell doctor`.",
        {
            "comparison_operator": cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            "threshold": minutes - min(intervals) / len(intervals) / 2,
            # The newest period is never complete, and a deployment can spoil two more.
            "datapoints_to_alarm": 4,
            "evaluation_periods": 6,
            **KEEPS_STATE,
        },
    )
    # This spans the gap between two looks, and the time for which `waiting-too-long` is held back.
    lately = {"evaluation_periods": math.ceil(max(*intervals, 15) / PERIOD_MINUTES) + 1}
    # Each Airflow has its own, so that one outage cannot hide another.
    for number, (airflow, key) in enumerate(_airflows_of(config).items(), 1):
        yield Plan(
            "airflow-unreachable" + f"-{number}" * (number > 1),
            _total(StackMetric.AIRFLOW_DOWN, airflow_dimensions(config.name, airflow)),
            f"The Airflow {airflow:.255} does not answer. Run `dagbell doctor {key}` for the "
            "error, and fix its web server or the path to it. Messages wait, and run when it is "
            "back.",
            lately,
        )
    yield Plan(
        "messages-expiring",
        _total(StackMetric.EXPIRING, where),
        "SQS will soon delete messages that wait in a paused workflow's queue, or one that nothing "
        "reads. Run `dagbell status` to see which, and then `dagbell resume`.",
        lately,
    )


def _total(
    which: StackMetric,
    where: dict[str, str],
    expression: str = "FILL(m,0)",
    minutes: int = PERIOD_MINUTES,
) -> cloudwatch.MathExpression:
    metrics, period = {"m": metric_of(NAMESPACE, which.value, where)}, Duration.minutes(minutes)
    return cloudwatch.MathExpression(
        expression=expression, using_metrics=metrics, label=which.value, period=period
    )


def _airflows_of(config: Config) -> dict[str, str]:
    """Each watched one, with the key of one of its workflows."""
    airflows = (
        (config.airflow_of(key), key)
        for key, workflow in config.workflows.items()
        if workflow.mode == "trigger" and workflow.has_watch
    )
    return {each.environment or each.url or "": key for each, key in airflows}
