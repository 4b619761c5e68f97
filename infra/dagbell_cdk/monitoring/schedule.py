"""The schedule that has a workflow's function watch Airflow."""

import json
from dataclasses import asdict

from aws_cdk import Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_lambda as lambda_
from constructs import IConstruct

from dagbell.config import WorkflowConfig
from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import WatchEvent
from dagbell_cdk.monitoring.nested_stack import nested_scope_of

_SCHEDULE = "Schedule"
WATCHES = "dagbell:watches"
EARLIER_WATCHES = "dagbell:earlier-watches"  # Those of the stacks before this one.


def watches_in(scope: IConstruct) -> int:
    """How many report to the stack's own alarms. Only the stack of a dagbell.toml has those."""
    return int(scope.node.try_get_context(WATCHES) or 0)


def add_schedule(
    function: lambda_.Function, names: WorkflowNames, workflow: WorkflowConfig
) -> None:
    scope = nested_scope_of(function, names, workflow)
    stack, minutes = Stack.of(scope), workflow.watch_minutes
    turn = sum(each.node.try_find_child(_SCHEDULE) is not None for each in stack.node.children)
    turn += scope.node.try_get_context(EARLIER_WATCHES) or 0
    event = WatchEvent(
        alarm_after_minutes=workflow.alarm_after_minutes, turn=turn, watches=watches_in(scope)
    )
    target = events.CfnRule.TargetProperty(
        id="Watch",
        arn=stack.format_arn(service="lambda", resource=f"function:{names.base}"),
        input=json.dumps(asdict(event)),
        # A late watch is of no use, as the next one is on its way.
        retry_policy=events.CfnRule.RetryPolicyProperty(maximum_event_age_in_seconds=60),
    )
    # A rate would start all the watches of a deployment in the same minute.
    when = f"{turn % minutes}/{minutes}" if minutes < 60 else turn % minutes  # noqa: PLR2004
    rule = events.CfnRule(
        scope,
        _SCHEDULE,
        description=f"Has {names.base} watch its DAG",
        schedule_expression=f"cron({when} * * * ? *)",
        targets=[target],
    )
    # The rule's limit ends once Lambda has the event, which it would retry for six hours.
    lambda_.CfnEventInvokeConfig(
        scope,
        "NoRetries",
        function_name=names.base,
        qualifier="$LATEST",
        maximum_event_age_in_seconds=60,
        maximum_retry_attempts=0,
    )
    lambda_.CfnPermission(
        scope,
        "MayWatch",
        action="lambda:InvokeFunction",
        function_name=names.base,
        principal="events.amazonaws.com",
        source_arn=rule.attr_arn,
    )
