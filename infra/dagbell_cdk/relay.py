"""The outbox's relay as a scheduled function, with its alarms and its part of the overview."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from aws_cdk import CfnOutput, Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_sns as sns
from constructs import Construct

from dagbell.config import Config
from dagbell.contract.metrics import NAMESPACE, OutboxMetric, stack_dimensions
from dagbell.contract.names import log_group_of, outbox_alarm_prefix, relay_name
from dagbell.contract.settings import SETTINGS_FILE
from dagbell_cdk.common.access import allow, key_use
from dagbell_cdk.common.functions import add_function
from dagbell_cdk.monitoring.alarms import add_alarm
from dagbell_cdk.monitoring.dashboards import Section, graph
from dagbell_cdk.monitoring.signals import PERIOD
from dagbell_cdk.workflow.construct import WorkflowInternals

_TOO_OLD_MINUTES = 15


def add_relay(
    stack: Stack, config: Config, workflows: Sequence[WorkflowInternals], topic: sns.ITopic
) -> Section:
    scope = Construct(stack, "Relay")
    queues = [each.queues.main for each in workflows]
    function, role = add_function(
        scope,
        "Function",
        statements=[
            allow(["sqs:SendMessage", "sqs:GetQueueUrl"], [queue.queue_arn for queue in queues]),
            *key_use(*queues),
        ],
        files={SETTINGS_FILE: json.dumps(asdict(config.relay_settings()), indent=1)},
        uses_spanner=True,
        function_name=relay_name(config.name),
        description="Sends the IDs in the Spanner outbox to their queues",
        handler="dagbell.outbox.handler.handler",
        timeout=Duration.minutes(2),
    )
    events.Rule(
        scope,
        "Schedule",
        schedule=events.Schedule.rate(Duration.minutes(1)),
        targets=[targets.LambdaFunction(function, max_event_age=Duration.minutes(1))],
    )
    CfnOutput(scope, "RoleName", value=role.role_name)
    return _monitor(scope, config.name, topic)


def _monitor(scope: Construct, name: str, topic: sns.ITopic) -> Section:
    def metric(which: OutboxMetric, label: str, statistic: str = "Maximum") -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=NAMESPACE,
            metric_name=which.value,
            dimensions_map=stack_dimensions(name),
            statistic=statistic,
            label=label,
            period=PERIOD,
        )

    dead, oldest = metric(OutboxMetric.DEAD, "dead"), metric(OutboxMetric.OLDEST, "oldest")
    heartbeats = metric(OutboxMetric.BACKLOG, "heartbeats", "SampleCount")
    log_group = log_group_of(relay_name(name))
    advice = {
        "dead-rows": "Rows in the outbox cannot be sent. Read their reasons with `dagbell outbox "
        "list`, fix the cause, then run `dagbell outbox release`.",
        "waiting-too-long": f"A row has waited over {_TOO_OLD_MINUTES} minutes. Read {log_group}: "
        "the relay cannot reach SQS, or is behind. Rows wait safely meanwhile.",
        "relay-silent": f"The relay has not reported for 10 minutes. Read {log_group}, and check "
        "its schedule and its access to Spanner. Rows wait safely meanwhile.",
    }

    def alarm(kind: str, signal: cloudwatch.Metric, **options: object) -> cloudwatch.Alarm:
        return add_alarm(
            scope, outbox_alarm_prefix(name) + kind, signal, advice[kind], topic, **options
        )

    alarms = [
        alarm("dead-rows", dead),
        alarm("waiting-too-long", oldest, threshold=_TOO_OLD_MINUTES * 60),
        alarm(
            "relay-silent",
            heartbeats,
            threshold=1,
            comparison_operator=cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            evaluation_periods=2,
            datapoints_to_alarm=2,
            treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
        ),
    ]
    graphs = [
        graph("Outbox rows", [metric(OutboxMetric.BACKLOG, "waiting"), dead]),
        graph("Oldest outbox row (seconds)", [oldest]),
        graph("The relay", [metric(OutboxMetric.SENT, "rows sent", "Sum"), heartbeats]),
    ]
    return Section(alarms, graphs, log_group)
