"""The Lambda entry point, and the one place where the trigger's parts are wired together."""

# ruff: noqa: PLC0415 - a part that a workflow does not use must not slow its cold start.

import random
import time
import uuid
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config

from dagbell.airflow.transport import Transport
from dagbell.contract.questions import DOCTOR_EVENT
from dagbell.contract.settings import TriggerSettings, load_settings
from dagbell.core.deadline import Deadline
from dagbell.core.deferrals import Defer
from dagbell.core.library_logs import silence_libraries
from dagbell.core.runs import Run
from dagbell.sqs.messages import Message
from dagbell.trigger.backlog import Backlog, Timing
from dagbell.trigger.batch import dead_letter_rejected, judge_batch, plan_delays
from dagbell.trigger.connecting import QUICK_AWS, connect_to_airflow
from dagbell.trigger.delivery.arrivals import Deliver
from dagbell.trigger.delivery.direct import deliver_directly
from dagbell.trigger.delivery.resuming import deliver_the_rest
from dagbell.trigger.notes import Notes
from dagbell.trigger.outcomes import Outcome, Verdict
from dagbell.trigger.pause import PauseWatch
from dagbell.trigger.queues import Queues
from dagbell.trigger.seniority import Seniority
from dagbell.trigger.starter import RunStarter
from dagbell.trigger.telemetry import Telemetry

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

# boto3's check of each item is the largest cost of a packed batch, and DynamoDB checks them anyway.
_UNVALIDATED = Config(parameter_validation=False)
# No call starts this close to the timeout, so that the function can return even if one hangs.
_SECONDS_KEPT_FROM_AIRFLOW = 8
_SECONDS_KEPT_FROM_SQS = 6


class Trigger:
    """Lives as long as its Lambda environment, so that invocations reuse connections and logins."""

    def __init__(
        self,
        settings: TriggerSettings,
        *,
        clock: Callable[[], float],
        jitter: Callable[[], float],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        silence_libraries()
        self._settings = settings
        self._clock = clock
        self._jitter = jitter
        self._airflow_deadline = Deadline(clock)
        self._sqs_deadline = Deadline(clock)
        self._telemetry = Telemetry(settings)
        transport = Transport(
            self._airflow_deadline, self._telemetry.airflow_call, settings.ca_file
        )
        self._airflow = connect_to_airflow(settings, transport, clock)
        self._pause_watch = PauseWatch(self._airflow, self._telemetry, clock)
        dynamodb = cache(lambda: boto3.client("dynamodb", config=QUICK_AWS.merge(_UNVALIDATED)))
        self._dynamodb = dynamodb
        self._notes = Notes(dynamodb, settings, self._sqs_deadline, self._telemetry, clock)
        self._seniority = Seniority(self._notes, clock)
        self._backlog = Backlog(
            self._airflow, settings, self._telemetry, self._seniority, Timing(clock, sleep, jitter)
        )
        self._ledger = None
        if table := settings.ledger_table:
            from dagbell.trigger.delivery.ledger import DynamoLedger

            self._ledger = DynamoLedger(dynamodb(), table, self._airflow_deadline, clock)
        self._create_dated = self._dated_creator()
        sqs = cache(lambda: boto3.client("sqs", config=QUICK_AWS))
        self._queues = Queues(sqs, settings, self._sqs_deadline)

    def __call__(self, event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
        seconds_left = context.get_remaining_time_in_millis() / 1000
        self._airflow_deadline.set(seconds_left - _SECONDS_KEPT_FROM_AIRFLOW)
        self._sqs_deadline.set(seconds_left - _SECONDS_KEPT_FROM_SQS)
        self._telemetry.begin(context.aws_request_id)
        if event == DOCTOR_EVENT:
            return self._examine()
        waiting = self._settle([Message.from_lambda(record) for record in event["Records"]])
        return {"batchItemFailures": [{"itemIdentifier": message.id} for message in waiting]}

    def _examine(self) -> dict[str, Any]:
        from dagbell.trigger.doctor import report

        # Use a new connection, so that a cached session or refusal cannot affect the result.
        transport = Transport(self._airflow_deadline, ca_file=self._settings.ca_file)
        airflow = connect_to_airflow(self._settings, transport, self._clock)
        return report(airflow, self._settings, self._clock())

    def _dated_creator(self) -> Callable[[Run], Outcome] | None:
        shaping = self._settings.shaping
        if not shaping.logical_date:
            return None
        from dagbell.trigger.delivery.dated import DatedRuns

        skips = shaping.if_date_taken == "skip"
        return DatedRuns(self._airflow, self._ledger, self._clock, skips=skips).create

    def _delivery(self, starter: RunStarter) -> Deliver:
        if table := self._settings.arrivals_table:
            from dagbell.trigger.delivery.noted import note_arrivals

            return partial(
                note_arrivals, client=self._dynamodb(), table=table, deadline=self._airflow_deadline
            )
        if not (self._ledger and self._settings.packs):
            return partial(deliver_directly, starter=starter, fifo=self._settings.fifo)
        from dagbell.trigger.delivery.packed import Packer

        return Packer(
            self._ledger,
            starter,
            self._settings,
            clock=self._clock,
            new_pack_id=lambda: uuid.uuid4().hex,
        ).deliver

    def _settle(self, messages: list[Message]) -> list[Message]:
        """Returns the messages that stay in the queue."""
        settings, now = self._settings, self._clock()
        starter = RunStarter(
            self._airflow, self._backlog, self._airflow_deadline, self._create_dated
        )
        deliver = partial(
            deliver_the_rest, deliver=self._delivery(starter), notes=self._notes, fifo=settings.fifo
        )
        verdicts = judge_batch(messages, deliver=deliver, settings=settings, now=now)
        verdicts = dead_letter_rejected(verdicts, self._queues, fifo=settings.fifo)
        if starter.is_airflow_answering:
            self._pause_watch.look()

        delays = plan_delays(verdicts, settings=settings, now=now, jitter=self._jitter)
        if missed := self._queues.postpone(delays):
            self._telemetry.warn(
                "not_postponed",
                "These messages will be retried after the visibility timeout.",
                count=missed,
            )
        if behind_backlog := [
            each.message.sent_at for each in verdicts if _is_behind_backlog(each)
        ]:
            self._seniority.note_waiting(min(behind_backlog))
        self._telemetry.report(verdicts, now, self._airflow.run_url)
        return [message for message, _ in delays]


def _is_behind_backlog(verdict: Verdict) -> bool:
    return verdict.failure is not None and verdict.failure.reason is Defer.BACKLOG_FULL


@cache
def _trigger() -> Trigger:
    return Trigger(load_settings(TriggerSettings), clock=time.time, jitter=random.random)


def handler(event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
    return _trigger()(event, context)
