"""The outbox's relay as a scheduled function, with its alarms and its part of the overview."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from aws_cdk import CfnOutput, Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from constructs import Construct

from dagbell.config import Config, parse_tables
from dagbell.config.checks import relay_mistakes
from dagbell.contract.metrics import NAMESPACE, OutboxMetric, stack_dimensions
from dagbell.contract.names import log_group_of, outbox_alarm_prefix, relay_name
from dagbell.contract.settings import SETTINGS_FILE, SETTINGS_VARIABLE, laid_over
from dagbell.core.errors import ConfigError
from dagbell_cdk.common.functions import add_function
from dagbell_cdk.monitoring.alarms import RINGS_ON_SILENCE, Plan, add_alarm, throughout
from dagbell_cdk.monitoring.dashboards import Section
from dagbell_cdk.monitoring.signals import metric_of
from dagbell_cdk.monitoring.widgets import Graph, Row
from dagbell_cdk.workflow.construct import Workflow, WorkflowInternals, internals_of, shared_name
from dagbell_cdk.workflow.grants import add_further_grants, inline_grants, sending_to
from dagbell_cdk.workflow.options import LogsOptions, SpannerOptions, as_settings

_TOO_OLD_MINUTES = 15


class Relay(Construct):
    """Sends the rows of a Spanner outbox to these workflows' queues, once a minute.

    :param workflows: The workflows that rows may name. They must all have the same `name`.
    :param spanner: Where the outbox is, and how the function signs in to Google.
    :param alarm_topic: Where alarms go. Without it, they tell nobody.
    :param permissions_boundary: A managed policy, or its name or ARN, that bounds the role.
    :param logs: How long the function's log is kept, and its key.
    """

    function: lambda_.Function
    alarms: Sequence[cloudwatch.Alarm]

    def __init__(  # noqa: PLR0913 (flat options are the CDK's convention)
        self,
        scope: Construct,
        construct_id: str,
        *,
        workflows: Sequence[Workflow],
        spanner: SpannerOptions,
        alarm_topic: sns.ITopic | None = None,
        permissions_boundary: str | iam.IManagedPolicy | None = None,
        logs: LogsOptions | None = None,
    ) -> None:
        super().__init__(scope, construct_id)
        internals = [internals_of(each) for each in workflows]
        given = {"spanner": spanner, "permissions_boundary": permissions_boundary, "logs": logs}
        config = parse_tables(name=shared_name(internals), **as_settings(given)).model_copy(
            update={"workflows": {each.names.workflow: each.config for each in internals}}
        )
        if problem := next(relay_mistakes(config), None):
            raise ConfigError(problem)
        self.function = _add_function(self, config, internals)
        events.Rule(
            self,
            "Schedule",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(self.function, max_event_age=Duration.minutes(1))],
        )
        self._section = _monitor(self, config.name, alarm_topic)
        self.alarms = self._section.alarms


def section_of(relay: Relay) -> Section:
    return relay._section  # noqa: SLF001


def _add_function(
    scope: Construct, config: Config, internals: Sequence[WorkflowInternals]
) -> lambda_.Function:
    routes = {e.names.workflow: e.queue_to_resolve for e in internals if e.queue_to_resolve}
    # A token's text differs at each synthesis, so it must stay out of the bundle.
    blanks = {"routes": {key: {"queue": ""} for key in routes}}
    in_file = laid_over(asdict(config.relay_settings()), blanks)
    in_variable = Stack.of(scope).to_json_string({"routes": routes})
    function, role = add_function(
        scope,
        "Function",
        config,
        statements=inline_grants(internals, sending_to),
        files={SETTINGS_FILE: json.dumps(in_file, indent=1)},
        uses_spanner=True,
        function_name=relay_name(config.name),
        description="Sends the IDs in the Spanner outbox to their queues",
        handler="dagbell.outbox.handler.handler",
        timeout=Duration.minutes(2),
        environment={SETTINGS_VARIABLE: in_variable} if routes else None,
    )
    add_further_grants(role, "Relay", internals, sending_to)
    CfnOutput(scope, "RoleName", value=role.role_name)
    return function


def _monitor(scope: Construct, name: str, topic: sns.ITopic | None) -> Section:
    def metric(which: OutboxMetric, label: str, statistic: str = "Maximum") -> cloudwatch.Metric:
        where = stack_dimensions(name)
        return metric_of(NAMESPACE, which.value, where, statistic).with_(label=label)

    dead, oldest = metric(OutboxMetric.DEAD, "dead"), metric(OutboxMetric.OLDEST, "oldest")
    heartbeats = metric(OutboxMetric.BACKLOG, "heartbeats", "SampleCount")
    log_group = log_group_of(relay_name(name))
    plans = [
        Plan(
            "dead-rows",
            dead,
            "Rows in the outbox cannot be sent. Read their reasons with `dagbell outbox list`, fix "
            "the cause, then run `dagbell outbox release`.",
        ),
        Plan(
            "waiting-too-long",
            oldest,
            f"A row has waited over {_TOO_OLD_MINUTES} minutes. Read {log_group}: the relay cannot "
            "reach SQS, or is behind. Rows wait safely meanwhile.",
            {"threshold": _TOO_OLD_MINUTES * 60},
        ),
        Plan(
            "relay-silent",
            heartbeats,
            f"The relay has not reported for 10 minutes. Read {log_group}, and check its schedule "
            "and its access to Spanner. Rows wait safely meanwhile.",
            RINGS_ON_SILENCE | throughout(2),
        ),
    ]
    alarms = [add_alarm(scope, outbox_alarm_prefix(name), each, topic) for each in plans]
    graphs: Row = [
        Graph("Outbox rows", [metric(OutboxMetric.BACKLOG, "waiting"), dead]),
        Graph("Oldest outbox row (seconds)", [oldest]),
        Graph("The relay", [metric(OutboxMetric.SENT, "rows sent", "Sum"), heartbeats]),
    ]
    return Section(alarms, graphs, log_group)
