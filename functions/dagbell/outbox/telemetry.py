"""The relay's logs and metrics: IDs, counts and reason codes, and never a payload."""

from collections.abc import Mapping

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from dagbell.contract.metrics import NAMESPACE, OutboxMetric, stack_dimensions
from dagbell.contract.shared_settings import RelaySettings
from dagbell.core.errors import SpannerError
from dagbell.outbox.leases import Health, Row, Settlement
from dagbell.reading.ids import loggable_event_id


class Telemetry:
    def __init__(self, settings: RelaySettings) -> None:
        self._settings = settings
        self._logger = Logger(service="dagbell-relay")
        self._sent = 0

    def settled(self, settlements: Mapping[Row, Settlement], still_ours: int) -> None:
        for row, each in settlements.items():
            if each.status == "done":
                self._sent += not each.reason
                continue
            fields = {
                "workflow": row.workflow if row.workflow in self._settings.routes else None,
                "event_id": loggable_event_id(row.event_id),
                "reason": each.reason,
                "detail": each.detail,
                "attempts": row.attempts,
            }
            self._logger.warning("dead" if each.status == "dead" else "delayed", extra=fields)
        if lost := len(settlements) - still_ours:
            advice = "These rows will be sent again. If this is common, raise lease_seconds."
            self._logger.warning("lease_lapsed", extra={"count": lost, "advice": advice})

    def failed(self, error: SpannerError) -> None:
        self._logger.error("spanner_failed", extra={"advice": str(error)})

    def heartbeat(self, health: Health) -> None:
        metrics = EphemeralMetrics(namespace=NAMESPACE)
        for name, value in stack_dimensions(self._settings.name).items():
            metrics.add_dimension(name, value)
        metrics.add_metric(OutboxMetric.SENT, MetricUnit.Count, self._sent)
        metrics.add_metric(OutboxMetric.BACKLOG, MetricUnit.Count, health.backlog)
        metrics.add_metric(OutboxMetric.DEAD, MetricUnit.Count, health.dead)
        metrics.add_metric(OutboxMetric.OLDEST, MetricUnit.Seconds, health.oldest_seconds)
        metrics.flush_metrics()
        self._sent = 0
