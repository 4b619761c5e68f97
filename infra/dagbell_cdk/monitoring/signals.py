"""A workflow's CloudWatch metrics. Alarms and graphs take the same ones from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from dagbell.config import WorkflowConfig
from dagbell.contract.metrics import NAMESPACE, REASON_DIMENSION, Metric, dimensions
from dagbell.contract.names import WorkflowNames

PERIOD_MINUTES = 5


@dataclass(frozen=True)
class Signals:
    names: WorkflowNames
    workflow: WorkflowConfig
    source_failures: Sequence[cloudwatch.Metric]
    minutes: int = PERIOD_MINUTES

    def every(self, minutes: int) -> Self:
        return replace(self, minutes=minutes)

    @property
    def is_watched(self) -> bool:
        return self.workflow.mode == "trigger" and self.workflow.watch_minutes > 0

    def own(self, metric: Metric, statistic: str = "Sum") -> cloudwatch.Metric:
        where = dimensions(self.names.name, self.names.workflow)
        return metric_of(NAMESPACE, metric.value, where, statistic, self.minutes)

    def of_function(self, metric: str) -> cloudwatch.Metric:
        where = {"FunctionName": self.names.base}
        return metric_of("AWS/Lambda", metric, where, "Sum", self.minutes)

    def of_queue(
        self, metric: str, statistic: str = "Maximum", queue: str | None = None
    ) -> cloudwatch.Metric:
        where = {"QueueName": queue or self.names.queue}
        return metric_of("AWS/SQS", metric, where, statistic, self.minutes)

    def visible(self, statistic: str = "Maximum", queue: str | None = None) -> cloudwatch.Metric:
        return self.of_queue("ApproximateNumberOfMessagesVisible", statistic, queue)

    def sent(self) -> cloudwatch.Metric:
        return self.of_queue("NumberOfMessagesSent", "Sum")

    def hidden(self, statistic: str = "Maximum") -> cloudwatch.Metric:
        return self.of_queue("ApproximateNumberOfMessagesNotVisible", statistic)

    def dead_letters(self) -> cloudwatch.Metric:
        """The queue's depth, as SQS's count of sent messages misses those that it moved itself."""
        return self.visible(queue=self.names.dead_letter_queue)

    def ages(self) -> dict[str, cloudwatch.Metric]:
        """The oldest message's age is the larger of these.

        SQS's metric skips messages that were received three times. The function's metric misses
        those that it has not received yet.
        """
        return {
            "unread": self.of_queue("ApproximateAgeOfOldestMessage"),
            "seen": self.own(Metric.MESSAGE_AGE, "Maximum"),
        }

    def faults(self) -> dict[str, cloudwatch.Metric]:
        return {
            "errors": self.of_function("Errors"),
            "throttles": self.of_function("Throttles"),
            "handled": self.own(Metric.FAULTS),
        }

    def delivered(self) -> cloudwatch.Metric:
        """What rises when messages get to where they are going."""
        if self.workflow.mode == "arrivals":
            return self.own(Metric.NOTED)
        return self.own(Metric.GATHERED if self.workflow.gather else Metric.STARTED)

    def by_reason(self, metric: Metric) -> cloudwatch.MathExpression:
        """A line for each reason that has occurred, and none for those that have not."""
        fixed = dimensions(self.names.name, self.names.workflow)
        schema = ",".join([NAMESPACE, *fixed, REASON_DIMENSION])
        terms = " ".join(f'{k}="{v}"' for k, v in {"MetricName": metric.value, **fixed}.items())
        label = f"${{PROP('Dim.{REASON_DIMENSION}')}}"
        return self.math(f"SEARCH('{{{schema}}} {terms}', 'Sum')", {}, label)

    def math(
        self,
        expression: str,
        metrics: Mapping[str, cloudwatch.IMetric],
        label: str | None = None,
        color: str | None = None,
    ) -> cloudwatch.MathExpression:
        return cloudwatch.MathExpression(
            expression=expression,
            using_metrics=metrics,
            label=label,
            color=color,
            period=Duration.minutes(self.minutes),
        )


def metric_of(
    namespace: str,
    name: str,
    where: Mapping[str, str],
    statistic: str = "Sum",
    minutes: int = PERIOD_MINUTES,
) -> cloudwatch.Metric:
    return cloudwatch.Metric(
        namespace=namespace,
        metric_name=name,
        dimensions_map=where,
        statistic=statistic,
        period=Duration.minutes(minutes),
    )


def filled(function: str, metrics: Mapping[str, object]) -> str:
    """The expression for the SUM or MAX of these, which is 0 where they have no data."""
    each = ",".join(f"FILL({name},0)" for name in metrics)
    return f"{function}([{each}])" if len(metrics) > 1 else each
