"""A workflow's alarms. Missing data counts as healthy, so an idle workflow raises none."""

from collections.abc import Callable
from typing import Any

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_sns as sns
from constructs import Construct

from dagbell.config import WorkflowConfig
from dagbell.contract.metrics import Metric
from dagbell.contract.names import WorkflowNames
from dagbell_cdk.monitoring.signals import Signals

# A deferred message can go 15 minutes without emitting a metric. Looking back over 20 minutes keeps
# an alarm from flapping.
_PERIODS = 4


def add_alarm(
    scope: Construct,
    name: str,
    metric: cloudwatch.IMetric,
    description: str,
    topic: sns.ITopic | None,
    **options: Any,  # noqa: ANN401 (those of cloudwatch.Alarm)
) -> cloudwatch.Alarm:
    """Unless told otherwise, it rings on any value above zero."""
    usual: dict[str, Any] = {
        "threshold": 0,
        "comparison_operator": cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
        "evaluation_periods": _PERIODS,
        "datapoints_to_alarm": 1,
        "treat_missing_data": cloudwatch.TreatMissingData.NOT_BREACHING,
    }
    alarm = cloudwatch.Alarm(
        scope,
        f"{name.rpartition('/')[2]}-alarm",
        alarm_name=name,
        alarm_description=description,
        metric=metric,
        **usual | options,
    )
    if topic:
        alarm.add_alarm_action(actions.SnsAction(topic))
    return alarm


def add_alarms(
    scope: Construct,
    signals: Signals,
    workflow: WorkflowConfig,
    topic: sns.ITopic | None,
    *,
    has_dashboard: bool,
) -> list[cloudwatch.Alarm]:
    names = signals.names

    def alarm(
        kind: str, metric: cloudwatch.IMetric, description: str, **options: int
    ) -> cloudwatch.Alarm:
        return add_alarm(scope, names.alarm(kind), metric, description, topic, **options)

    alarms = [
        alarm(
            "dead-letters",
            signals.dead_letters("dead letters"),
            f"Messages are in {names.dead_letter_queue}, and their runs have not started. Read "
            f"their reasons with `dagbell dlq list {names.workflow}`, fix the cause, then run "
            f"`dagbell dlq redrive {names.workflow}`.",
        ),
        # Use a week of non-zero depth, because SQS's age metric skips a message once it has been
        # received three times, and each listing is a receive.
        alarm(
            "dead-letters-expiring",
            signals.dead_letter_queue.metric_approximate_number_of_messages_visible(
                period=Duration.days(1)
            ),
            f"{names.dead_letter_queue} has held messages for 7 days, and SQS can silently delete "
            f"them from the 9th. Read their ages with `dagbell dlq list {names.workflow}`, then "
            "redrive or delete them.",
            evaluation_periods=7,
            datapoints_to_alarm=7,
        ),
        alarm(
            "waiting-too-long",
            signals.oldest_seconds("oldest message"),
            _waiting_advice(names, workflow, has_dashboard=has_dashboard),
            threshold=workflow.alarm_after_minutes * 60,
        ),
    ]
    if not names.is_sensor:
        alarms += _function_alarms(alarm, signals, workflow)
    if signals.source_failures:
        holder = names.dead_letter_queues[-1]
        alarms.append(
            alarm(
                "source-failing",
                signals.undelivered("undelivered"),
                f"EventBridge or SNS could not deliver to {names.queue}. Fix the queue's key "
                f"policy, then look for the events in {holder}. Any that are not there have to "
                "be published again.",
            )
        )
    return alarms


def _function_alarms(
    alarm: Callable[..., cloudwatch.Alarm], signals: Signals, workflow: WorkflowConfig
) -> list[cloudwatch.Alarm]:
    names = signals.names
    return [
        alarm(
            "function-failing",
            signals.faults("faults"),
            f"The function {names.base} crashed, timed out, was throttled or could not write to "
            f"its own resources. Its messages are kept. Read the errors in {names.log_group}, and "
            "check the account's Lambda concurrency.",
        ),
        alarm(
            "credentials-refused",
            signals.own(Metric.CREDENTIALS_REFUSED, "refusals"),
            "The function cannot sign in to Airflow, or may not start "
            f"{workflow.dag_id}. Fix the secret, or the Airflow user's permissions. Messages wait "
            "meanwhile, and no deployment is needed.",
        ),
        alarm(
            "dag-paused",
            signals.own(Metric.DAG_PAUSED, "paused", "Maximum"),
            f"{workflow.dag_id} is paused, so its runs are queued and do not execute. Unpause it "
            "in Airflow when it is safe to. dagbell never does.",
        ),
    ]


def _waiting_advice(names: WorkflowNames, workflow: WorkflowConfig, *, has_dashboard: bool) -> str:
    waited = f"A message has waited over {workflow.alarm_after_minutes} minutes."
    if names.is_sensor:
        return f"{waited} Read its sensor's log in Airflow, and check that a run is waiting for it."
    where = f"on the {names.base} dashboard" if has_dashboard else f"in {names.log_group}"
    afterwards = (
        f"`dagbell doctor {names.workflow}` says how long {names.queue} keeps messages."
        if names.existing_queue
        else f"Messages are retried for {workflow.retry_hours:g} hours, then become dead letters."
    )
    return f"{waited} Read the deferral reasons {where} and fix the cause. {afterwards}"
