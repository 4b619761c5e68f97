"""Gathering's parts wired together. The handler needs to know no others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from dagbell.airflow.client import Airflow
from dagbell.contract.settings import TriggerSettings
from dagbell.core.deferrals import DeferError
from dagbell.core.timing import Deadline, Timing
from dagbell.sqs.messages import Message
from dagbell.trigger.common.outcomes import Verdict
from dagbell.trigger.common.sqs import Queues
from dagbell.trigger.common.telemetry import Telemetry
from dagbell.trigger.delivery.chunks import Deliver
from dagbell.trigger.delivery.gathered.adding import Joiner
from dagbell.trigger.delivery.gathered.closing import Closer
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.listing import list_windows
from dagbell.trigger.delivery.gathered.tools import Tools
from dagbell.trigger.delivery.gathered.wake_ups import WakeUps
from dagbell.trigger.delivery.starter import RunStarter

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_sqs import SQSClient


@dataclass(frozen=True, slots=True)
class Gatherer:
    tools: Tools
    wake_up_queue_url: str

    @classmethod
    def connect(  # noqa: PLR0913, PLR0917
        cls,
        settings: TriggerSettings,
        dynamodb: "DynamoDBClient",
        sqs: Callable[[], "SQSClient"],
        deadline: Deadline,
        telemetry: Telemetry,
        timing: Timing,
    ) -> Self:
        rules, table, url = (
            settings.shaping.gathering,
            settings.windows_table,
            settings.wake_up_queue_url,
        )
        if not (rules and table and url):
            raise ValueError("Gathering needs its rules, its table and its queue.")
        ledger = WindowLedger(dynamodb, table, deadline, timing.clock)
        wake_ups = WakeUps(sqs, url, deadline)
        return cls(Tools(settings, rules, ledger, wake_ups, telemetry, timing), url)

    def delivery(self, airflow: Airflow) -> Deliver:
        return Joiner(self.tools, airflow).deliver

    def attend(
        self, wake_ups: Sequence[Message], starter: RunStarter, queues: Queues
    ) -> tuple[list[Verdict], list[tuple[Message, int]]]:
        return Closer(self.tools, starter, queues).attend(wake_ups)

    def sweep(self) -> None:
        try:
            self.tools.wake_ups.sweep(self.tools.ledger, self.tools.timing.clock())
        except DeferError as error:
            self.tools.telemetry.warn("not_swept", error.reason.advice, detail=error.detail)

    def answer(self, about: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return {"answer": list_windows(self.tools.ledger, **about)}
        except DeferError as error:
            return {"error": {"reason": error.reason, "text": error.reason.advice}}
