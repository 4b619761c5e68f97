"""The Lambda entry point, and the one place where the trigger's parts are wired together."""

# ruff: noqa: PLC0415 - a part that a workflow does not use must not slow its cold start.

import random
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import boto3

from dagbell.airflow.transport import Transport
from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import NO_WINDOWS, QUESTION_KEY, WATCH, Question, WatchEvent
from dagbell.contract.settings import TriggerSettings, load_settings
from dagbell.core.deferrals import Defer
from dagbell.core.errors import silence_libraries
from dagbell.core.runs import Run
from dagbell.core.timing import Deadline, Timing
from dagbell.sqs.messages import Message
from dagbell.trigger.common.airflow import QUICK_AWS, connect_to_airflow, connect_to_dynamodb
from dagbell.trigger.common.notes import Notes
from dagbell.trigger.common.outcomes import Outcome, Verdict
from dagbell.trigger.common.sqs import Queues
from dagbell.trigger.common.telemetry import Telemetry
from dagbell.trigger.consuming.batch import dead_letter_rejected, judge_batch, plan_delays
from dagbell.trigger.consuming.pause import Hold, hold
from dagbell.trigger.delivery.back_pressure import Backlog
from dagbell.trigger.delivery.chunks import Deliver
from dagbell.trigger.delivery.direct import deliver_directly
from dagbell.trigger.delivery.oldest_first import Seniority
from dagbell.trigger.delivery.packed.packer import Repeats
from dagbell.trigger.delivery.resuming import deliver_the_rest
from dagbell.trigger.delivery.starter import RunStarter

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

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
        dynamodb = cache(connect_to_dynamodb)
        self._dynamodb = dynamodb
        self._notes = Notes(dynamodb, settings, self._sqs_deadline, self._telemetry, clock)
        self._seniority = Seniority(self._notes, clock)
        self._timing = timing = Timing(clock, sleep, jitter)
        self._backlog = Backlog(self._airflow, settings, self._telemetry, self._seniority, timing)
        self._ledger, self._repeats = None, Repeats()
        if table := settings.ledger_table:
            from dagbell.trigger.delivery.packed.ledger import DynamoLedger

            self._ledger = DynamoLedger(dynamodb(), table, self._airflow_deadline, clock)
        self._create_dated = self._dated_creator()
        sqs = cache(lambda: boto3.client("sqs", config=QUICK_AWS))
        self._queues = Queues(sqs, settings, self._sqs_deadline)
        self._hold = Hold(sqs, settings.dead_letter_queue_url, self._telemetry, clock)
        self._gatherer = None
        if settings.shaping.gathering:
            from dagbell.trigger.delivery.gathered.gatherer import Gatherer

            self._gatherer = Gatherer.connect(
                settings, dynamodb(), sqs, self._airflow_deadline, self._telemetry, timing
            )

    def __call__(self, event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
        seconds_left = context.get_remaining_time_in_millis() / 1000
        self._airflow_deadline.set(seconds_left - _SECONDS_KEPT_FROM_AIRFLOW)
        self._sqs_deadline.set(seconds_left - _SECONDS_KEPT_FROM_SQS)
        self._telemetry.begin(context.aws_request_id)
        if event.get(QUESTION_KEY) == Question.WINDOWS:
            return self._gatherer.answer(event["about"]) if self._gatherer else NO_WINDOWS
        if event.get(QUESTION_KEY) == WATCH:
            if self._gatherer:
                self._gatherer.sweep()
            self._watch(WatchEvent(**event))
            return {}
        if QUESTION_KEY in event:
            return self._answers(event)
        messages = [Message.from_lambda(record) for record in event["Records"]]
        are_wake_ups = messages and self._is_wake_up(event["Records"][0])
        waiting = self._attend(messages) if are_wake_ups else self._settle(messages)
        return {"batchItemFailures": [{"itemIdentifier": message.id} for message in waiting]}

    def _is_wake_up(self, record: Mapping[str, Any]) -> bool:
        """Only the queue can tell, as a producer could send any body."""
        queue = WorkflowNames(self._settings.name, self._settings.workflow).wake_up_queue
        return str(record.get("eventSourceARN")).endswith(f":{queue}")

    @cached_property
    def _answers(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        from dagbell.trigger.answering.answers import Answers

        return Answers(self._settings, self._airflow_deadline, self._notes, self._clock)

    @cached_property
    def _watch(self) -> Callable[[WatchEvent], None]:
        from dagbell.trigger.watching.watch import Watch

        deadline = self._airflow_deadline
        return Watch(self._settings, self._telemetry, self._notes, deadline, self._timing).look

    def _dated_creator(self) -> Callable[[Run], Outcome] | None:
        shaping = self._settings.shaping
        if not shaping.logical_date:
            return None
        from dagbell.trigger.delivery.dated import DatedRuns

        skips = shaping.if_date_taken == "skip"
        return DatedRuns(self._airflow, self._ledger, self._clock, skips=skips).create

    def _delivery(self, starter: RunStarter) -> Deliver:
        if self._hold.is_on():
            return hold
        if self._gatherer:
            return self._gatherer.delivery(self._airflow)
        if table := self._settings.arrivals_table:
            from dagbell.trigger.delivery.arrivals import note_arrivals

            return partial(
                note_arrivals, client=self._dynamodb(), table=table, deadline=self._airflow_deadline
            )
        if not (self._ledger and self._settings.packs):
            return partial(deliver_directly, starter=starter, fifo=self._settings.fifo)
        from dagbell.trigger.delivery.packed.packer import Packer

        return Packer(
            self._ledger,
            starter,
            self._settings,
            repeats=self._repeats,
            clock=self._clock,
            new_pack_id=lambda: uuid.uuid4().hex,
        ).deliver

    def _settle(self, messages: list[Message]) -> list[Message]:
        """Returns the messages that stay in the queue."""
        settings, now, starter = self._settings, self._clock(), self._new_starter()
        deliver = partial(
            deliver_the_rest, deliver=self._delivery(starter), notes=self._notes, fifo=settings.fifo
        )
        verdicts = judge_batch(messages, deliver=deliver, settings=settings, now=now)
        verdicts = dead_letter_rejected(verdicts, self._queues, fifo=settings.fifo)
        delays = plan_delays(verdicts, settings=settings, now=now, jitter=self._jitter)
        self._put_off(delays, settings.queue_url)
        self._note_seniority(verdicts)
        starter.finish()
        self._telemetry.report(verdicts, now, self._airflow.run_url)
        return [message for message, _ in delays]

    def _attend(self, wake_ups: list[Message]) -> list[Message]:
        """Returns the wake-ups that stay in their queue."""
        # A deployment that removes `gather` changes the function before it removes the mapping.
        if not self._gatherer or self._hold.is_on():
            return wake_ups
        starter = self._new_starter()
        verdicts, delays = self._gatherer.attend(wake_ups, starter, self._queues)
        self._put_off(delays, self._gatherer.wake_up_queue_url)
        self._note_seniority(verdicts)
        starter.finish()
        self._telemetry.report(verdicts, self._clock(), self._airflow.run_url, are_windows=True)
        return [message for message, _ in delays]

    def _new_starter(self) -> RunStarter:
        return RunStarter(self._airflow, self._backlog, self._airflow_deadline, self._create_dated)

    def _put_off(self, delays: Sequence[tuple[Message, int]], queue_url: str) -> None:
        if missed := self._queues.postpone(delays, queue_url):
            self._telemetry.warn(
                "not_postponed",
                "These messages will be retried after the visibility timeout.",
                count=missed,
            )

    def _note_seniority(self, verdicts: Sequence[Verdict]) -> None:
        if behind_backlog := [
            each.message.sent_at for each in verdicts if _is_behind_backlog(each)
        ]:
            self._seniority.note_waiting(min(behind_backlog))


def _is_behind_backlog(verdict: Verdict) -> bool:
    return verdict.failure is not None and verdict.failure.reason is Defer.BACKLOG_FULL


@cache
def _trigger() -> Trigger:
    return Trigger(load_settings(TriggerSettings), clock=time.time, jitter=random.random)


def handler(event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
    return _trigger()(event, context)
