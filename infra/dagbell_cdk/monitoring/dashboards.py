"""Dashboards that read from top to bottom: what rings, whether it is working, and what failed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aws_cdk import Duration, Fn, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from dagbell.contract.names import dashboard_name
from dagbell.core.batching import batches
from dagbell_cdk.monitoring.graphs import details, summary
from dagbell_cdk.monitoring.signals import Signals
from dagbell_cdk.monitoring.widgets import WIDTH, Row

_MAX_ALARMS_PER_WIDGET = 100
# Lambda reports a crash or a timeout as plain text.
_LAMBDA_FAILURE = r"Task timed out|Status: (timeout|error)|^\[ERROR\]"
_ABOUT_A_FAILURE = (
    "latest(@timestamp) as last_seen, count(*) as log_lines, latest(detail) as details, "
    "latest(advice) as remedy"
)
_ALARM_ARN = "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:"


@dataclass(frozen=True)
class Monitored:
    signals: Signals
    alarms: Mapping[str, cloudwatch.Alarm]  # By name.
    has_dashboard: bool


@dataclass(frozen=True)
class Section:
    """What a part of the stack other than a workflow adds to the overview."""

    alarms: Sequence[cloudwatch.Alarm]
    graphs: Row
    log_group: str


def add_overview(
    stack: Stack, name: str, workflows: Sequence[Monitored], sections: Sequence[Section]
) -> str:
    """Returns the dashboard's URL."""
    region = stack.region
    alarms = [alarm for each in workflows for alarm in _alarms_of(stack, each)]
    alarms += [alarm for each in sections for alarm in each.alarms]
    links = " · ".join(
        f"[{each.signals.names.workflow}]({_anchor(each.signals.names.base, region)})"
        for each in workflows
        if each.has_dashboard
    )
    heading: Row = [cloudwatch.TextWidget(markdown=f"**Details:** {links}", width=WIDTH, height=1)]
    log_groups = [*_log_groups(workflows), *(each.log_group for each in sections)]
    rows: list[Row] = [
        _ringing(alarms),
        *([heading] if links else []),
        *(summary(each.signals) for each in workflows),
        *(each.graphs for each in sections),
        *_latest_failures(log_groups),
    ]
    _add_dashboard(stack, name, rows)
    return f"https://console.aws.amazon.com/cloudwatch/home?region={region}{_anchor(name, region)}"


def add_workflow_view(scope: Construct, workflow: Monitored) -> None:
    alarms = cloudwatch.AlarmStatusWidget(
        title="Alarms",
        alarms=_alarms_of(Stack.of(scope), workflow),
        sort_by=cloudwatch.AlarmStatusWidgetSortBy.STATE_UPDATED_TIMESTAMP,
        width=WIDTH,
        height=3,
    )
    rows: list[Row] = [
        [alarms],
        summary(workflow.signals),
        *_latest_failures(_log_groups([workflow])),
        *details(workflow.signals),
    ]
    _add_dashboard(scope, workflow.signals.names.base, rows)


def _add_dashboard(
    scope: Construct, subject: str, rows: Sequence[Sequence[cloudwatch.IWidget]]
) -> None:
    cloudwatch.Dashboard(
        scope,
        "Dashboard",
        dashboard_name=dashboard_name(subject, Stack.of(scope).region),
        default_interval=Duration.hours(6),
        period_override=cloudwatch.PeriodOverride.INHERIT,
        widgets=rows,
    )


def _anchor(subject: str, region: str) -> str:
    return f"#dashboards:name={dashboard_name(subject, region)}"


def _alarms_of(stack: Stack, workflow: Monitored) -> list[cloudwatch.IAlarm]:
    """One in the nested stack is named, because a reference would take one of its 200 outputs."""

    def named(name: str, alarm: cloudwatch.Alarm) -> cloudwatch.IAlarm:
        construct_id = f"For{len(alarm.node.children)}"
        return cloudwatch.Alarm.from_alarm_arn(alarm, construct_id, Fn.sub(_ALARM_ARN + name))

    return [
        alarm if alarm.stack is stack else named(name, alarm)
        for name, alarm in workflow.alarms.items()
    ]


def _ringing(alarms: Sequence[cloudwatch.IAlarm]) -> Row:
    """Only those that ring, as a full stack's healthy alarms would fill the screen."""
    groups = list(batches(alarms, max_count=_MAX_ALARMS_PER_WIDGET))
    return [
        cloudwatch.AlarmStatusWidget(
            title="Alarms that are ringing",
            alarms=some,
            states=[cloudwatch.AlarmState.ALARM],
            sort_by=cloudwatch.AlarmStatusWidgetSortBy.STATE_UPDATED_TIMESTAMP,
            width=WIDTH // len(groups),
            height=2 if len(groups) == 1 else 4,
        )
        for some in groups
    ]


def _log_groups(workflows: Sequence[Monitored]) -> list[str]:
    return [each.signals.names.log_group for each in workflows if not each.signals.names.is_sensor]


def _latest_failures(log_groups: Sequence[str]) -> list[Row]:
    """One row for each workflow and reason, so that the retries of one hide no other."""
    if not log_groups:
        return []
    widget = cloudwatch.LogQueryWidget(
        title="Latest failures",
        log_group_names=log_groups,
        query_lines=[
            f'filter level in ["WARNING", "ERROR"] or @message like /{_LAMBDA_FAILURE}/',
            'fields coalesce(workflow, @log) as origin, coalesce(reason, message, "crash") as why',
            f"stats {_ABOUT_A_FAILURE} by origin, why",
            "sort last_seen desc",
        ],
        width=WIDTH,
        height=4 if len(log_groups) == 1 else 6,
    )
    return [[widget]]
