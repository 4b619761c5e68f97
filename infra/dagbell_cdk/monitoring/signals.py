"""A workflow's CloudWatch metrics. Alarms and graphs take the same ones from here."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sqs as sqs

from dagbell.contract.metrics import NAMESPACE, REASON_DIMENSION, Metric, dimensions
from dagbell.contract.names import WorkflowNames

PERIOD = Duration.minutes(5)


@dataclass(frozen=True)
class Signals:
    names: WorkflowNames
    queue: sqs.IQueue
    dead_letter_queue: sqs.IQueue
    source_failures: Sequence[cloudwatch.Metric]

    def own(self, metric: Metric, label: str, statistic: str = "Sum") -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=NAMESPACE,
            metric_name=metric.value,
            dimensions_map=dimensions(self.names.name, self.names.workflow),
            statistic=statistic,
            label=label,
            period=PERIOD,
        )

    def of_function(self, metric: str, label: str) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace="AWS/Lambda",
            metric_name=metric,
            dimensions_map={"FunctionName": self.names.base},
            statistic="Sum",
            label=label,
            period=PERIOD,
        )

    def by_reason(self, metric: Metric) -> cloudwatch.MathExpression:
        """A line for each reason that has occurred, and none for those that have not."""
        fixed = dimensions(self.names.name, self.names.workflow)
        schema = ",".join([NAMESPACE, *fixed, REASON_DIMENSION])
        terms = " ".join(f'{k}="{v}"' for k, v in {"MetricName": metric.value, **fixed}.items())
        return cloudwatch.MathExpression(
            expression=f"SEARCH('{{{schema}}} {terms}', 'Sum')",
            label=f"${{PROP('Dim.{REASON_DIMENSION}')}}",
            period=PERIOD,
        )

    def ids_per_run(self, label: str) -> cloudwatch.MathExpression:
        counts = {
            "ids": self.own(Metric.RECORD_IDS, "IDs"),
            "runs": self.own(Metric.STARTED, "runs"),
        }
        return cloudwatch.MathExpression(
            expression="ids / runs", using_metrics=counts, label=label, period=PERIOD
        )

    def ready(self, label: str) -> cloudwatch.Metric:
        return self.queue.metric_approximate_number_of_messages_visible(label=label)

    def in_flight(self, label: str) -> cloudwatch.Metric:
        return self.queue.metric_approximate_number_of_messages_not_visible(label=label)

    def waiting(self, label: str) -> cloudwatch.MathExpression:
        return self._combined(
            "SUM", "waiting", label, [self.ready("ready"), self.in_flight("held")]
        )

    def dead_letters(self, label: str) -> cloudwatch.Metric:
        """The queue's depth.

        SQS's count of sent messages misses those moved by a redrive policy.
        """
        return self.dead_letter_queue.metric_approximate_number_of_messages_visible(label=label)

    def oldest_seconds(self, label: str) -> cloudwatch.MathExpression:
        """The age of the oldest message, as the larger of two metrics.

        SQS's metric skips messages that were received three times. The function's metric misses
        those that it has not received yet.
        """
        ages = [
            self.queue.metric_approximate_age_of_oldest_message(),
            self.own(Metric.MESSAGE_AGE, "seen by the function", "Maximum"),
        ]
        return self._combined("MAX", "age", label, ages)

    def faults(self, label: str) -> cloudwatch.MathExpression:
        counts = [
            self.of_function("Errors", "errors"),
            self.of_function("Throttles", "throttles"),
            self.own(Metric.FAULTS, "handled faults"),
        ]
        return self._combined("SUM", "faults", label, counts)

    def undelivered(self, label: str) -> cloudwatch.MathExpression:
        return self._combined("SUM", "undelivered", label, self.source_failures)

    def _combined(
        self, function: str, stem: str, label: str, metrics: Sequence[cloudwatch.Metric]
    ) -> cloudwatch.MathExpression:
        # The overview draws many workflows in one graph, where IDs must differ.
        unique = self.queue.node.addr[-6:]
        named = {f"{stem}{index}_{unique}": metric for index, metric in enumerate(metrics)}
        filled = ",".join(f"FILL({name},0)" for name in named)
        return cloudwatch.MathExpression(
            expression=f"{function}([{filled}])", using_metrics=named, label=label, period=PERIOD
        )
