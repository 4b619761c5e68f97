"""Dashboards that read from top to bottom: from "is anything wrong?" to the latest failures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from dagbell.config import WorkflowConfig
from dagbell.contract.metrics import Metric
from dagbell.contract.names import dashboard_name
from dagbell.core.batching import batches
from dagbell_cdk.monitoring.signals import Signals

_WIDTH = 24
_MAX_ALARMS_PER_WIDGET = 100
_ALARMS_PER_LINE = 5
# Lambda reports a crash or a timeout as plain text.
_LAMBDA_FAILURE = r"Task timed out|Status: (timeout|error)|^\[ERROR\]"

Row = list[cloudwatch.IWidget]


@dataclass(frozen=True)
class Monitored:
    signals: Signals
    alarms: Sequence[cloudwatch.Alarm]
    workflow: WorkflowConfig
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
    _add_dashboard(stack, name, workflows, _overview(workflows, region), sections)
    return f"https://console.aws.amazon.com/cloudwatch/home?region={region}{_anchor(name, region)}"


def add_workflow_view(scope: Construct, workflow: Monitored) -> None:
    rows = _detail(workflow)  # Only the first row applies to a sensor, which has no function.
    _add_dashboard(
        scope,
        workflow.signals.names.base,
        [workflow],
        rows[:1] if workflow.signals.names.is_sensor else rows,
        [],
    )


def _add_dashboard(
    scope: Construct,
    subject: str,
    workflows: Sequence[Monitored],
    rows: Sequence[Row],
    sections: Sequence[Section],
) -> None:
    alarms = [alarm for each in workflows for alarm in each.alarms]
    alarms += [alarm for each in sections for alarm in each.alarms]
    log_groups = [
        each.signals.names.log_group for each in workflows if not each.signals.names.is_sensor
    ]
    log_groups += [each.log_group for each in sections]
    cloudwatch.Dashboard(
        scope,
        "Dashboard",
        dashboard_name=dashboard_name(subject, Stack.of(scope).region),
        default_interval=Duration.hours(12),
        widgets=[
            *_alarm_rows(alarms),
            *rows,
            *(each.graphs for each in sections),
            *([[_latest_failures(log_groups)]] if log_groups else []),
        ],
    )


def _anchor(subject: str, region: str) -> str:
    return f"#dashboards:name={dashboard_name(subject, region)}"


def _overview(workflows: Sequence[Monitored], region: str) -> list[Row]:
    every = [each.signals for each in workflows]

    def per_workflow(
        title: str, line: Callable[[Signals, str], cloudwatch.IMetric]
    ) -> cloudwatch.IWidget:
        return graph(title, [line(signals, signals.names.workflow) for signals in every])

    def own(title: str, metric: Metric, statistic: str = "Sum") -> cloudwatch.IWidget:
        return per_workflow(title, lambda signals, label: signals.own(metric, label, statistic))

    detailed = [each.signals for each in workflows if each.has_dashboard]
    links = " · ".join(f"[{s.names.workflow}]({_anchor(s.names.base, region)})" for s in detailed)
    heading: Row = [
        cloudwatch.TextWidget(markdown=f"**Details and reasons:** {links}", width=_WIDTH)
    ]
    return [
        *([heading] if detailed else []),
        [
            per_workflow("Messages waiting", Signals.waiting),
            per_workflow("Oldest message (seconds)", Signals.oldest_seconds),
            per_workflow("Dead letters", Signals.dead_letters),
        ],
        [
            own("Runs started", Metric.STARTED),
            own("Record IDs delivered", Metric.RECORD_IDS),
            own("Runs queued in Airflow", Metric.QUEUED_RUNS, "Maximum"),
        ],
        [
            own("Messages ignored", Metric.IGNORED),
            own("Messages deferred", Metric.DEFERRED),
            own("Messages rejected", Metric.REJECTED),
        ],
        [
            own("Airflow's answer time, p95 (ms)", Metric.AIRFLOW_LATENCY, "p95"),
            own("Airflow calls that failed", Metric.AIRFLOW_FAILURES),
            per_workflow("Function faults", Signals.faults),
        ],
    ]


def _detail(monitored: Monitored) -> list[Row]:
    signals = monitored.signals
    own = signals.own
    too_long = cloudwatch.HorizontalAnnotation(
        value=monitored.workflow.alarm_after_minutes * 60, label="alarm"
    )
    full = cloudwatch.HorizontalAnnotation(
        value=monitored.workflow.max_queued_runs, label="max_queued_runs"
    )
    return [
        [
            graph(
                "Messages waiting",
                [signals.ready("ready"), signals.in_flight("deferred or being handled")],
            ),
            graph("Oldest message (seconds)", [signals.oldest_seconds("oldest")], too_long),
            graph("Dead letters", [signals.dead_letters("dead letters")]),
        ],
        [
            graph("Runs started", [own(Metric.STARTED, "runs")]),
            graph("IDs per run", [signals.ids_per_run("IDs per run")]),
            graph("Runs queued in Airflow", [own(Metric.QUEUED_RUNS, "queued", "Maximum")], full),
        ],
        [
            graph(
                "Kept from Airflow",
                [
                    own(Metric.DUPLICATES, "repeats"),
                    own(Metric.IGNORED, "ignored"),
                    own(Metric.DROPPED_FIELDS, "extra fields"),
                ],
            ),
            graph("Deferred, by reason", [signals.by_reason(Metric.DEFERRED)]),
            graph("Rejected, by reason", [signals.by_reason(Metric.REJECTED)]),
        ],
        [
            graph(
                "Airflow's answer time (ms)",
                [own(Metric.AIRFLOW_LATENCY, each, each) for each in ("p50", "p95", "Maximum")],
            ),
            graph(
                "Airflow's answers",
                [
                    own(Metric.AIRFLOW_LATENCY, "calls", "SampleCount"),
                    own(Metric.AIRFLOW_FAILURES, "no answer, or 5xx"),
                    own(Metric.CREDENTIALS_REFUSED, "messages held by credentials"),
                    own(Metric.DAG_PAUSED, "DAG paused", "Maximum"),
                ],
            ),
            graph(
                "The function",
                [
                    signals.of_function("Invocations", "invocations"),
                    signals.faults("faults"),
                ],
            ),
        ],
    ]


def graph(
    title: str,
    lines: Sequence[cloudwatch.IMetric],
    threshold: cloudwatch.HorizontalAnnotation | None = None,
) -> cloudwatch.IWidget:
    return cloudwatch.GraphWidget(
        title=title,
        left=lines,
        left_annotations=[threshold] if threshold else None,
        left_y_axis=cloudwatch.YAxisProps(min=0, show_units=False),
        width=_WIDTH // 3,
    )


def _alarm_rows(alarms: Sequence[cloudwatch.Alarm]) -> list[Row]:
    return [
        [
            cloudwatch.AlarmStatusWidget(
                title="Is anything wrong?",
                alarms=some,
                sort_by=cloudwatch.AlarmStatusWidgetSortBy.STATE_UPDATED_TIMESTAMP,
                width=_WIDTH,
                height=2 + len(some) // _ALARMS_PER_LINE,
            )
        ]
        for some in batches(alarms, max_count=_MAX_ALARMS_PER_WIDGET)
    ]


def _latest_failures(log_groups: Sequence[str]) -> cloudwatch.IWidget:
    return cloudwatch.LogQueryWidget(
        title="Latest failures",
        log_group_names=log_groups,
        query_lines=[
            "fields @timestamp, workflow, message, reason, detail, advice, message_id, @message",
            f'filter level in ["WARNING", "ERROR"] or @message like /{_LAMBDA_FAILURE}/',
            "sort @timestamp desc",
            "limit 50",
        ],
        width=_WIDTH,
        height=8,
    )
