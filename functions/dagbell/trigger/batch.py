"""Decides each message's fate.

Guarantee: a message is left out of the reported failures only if all its runs exist in Airflow,
or the dead-letter queue has confirmed that it holds the message.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from dagbell.contract.settings import TriggerSettings
from dagbell.core.deferrals import Defer
from dagbell.core.reasons import Ignore, Reject
from dagbell.core.runs import Event
from dagbell.reading.bodies import read_body
from dagbell.sqs.backoff import backlog_delay_seconds, delay_seconds
from dagbell.sqs.dead_letters import dead_letter
from dagbell.sqs.messages import Message
from dagbell.trigger.delivery.arrivals import Arrival, Deliver
from dagbell.trigger.outcomes import Deferred, Failure, Ignored, Outcome, Rejected, Started, Verdict
from dagbell.trigger.queues import Queues

# A 6 MB batch can hold two million IDs or events, too many for the function's memory and time. Once
# these limits are reached, the batch's other messages wait for the next delivery.
_MAX_EVENTS = 20_000
_MAX_IDS = 200_000
_UNREAD = Deferred(Defer.OUT_OF_TIME, "BatchTooLarge", tried=False)


def judge_batch(
    messages: Sequence[Message], *, deliver: Deliver, settings: TriggerSettings, now: float
) -> list[Verdict]:
    arrivals = []
    outcomes: defaultdict[str, list[tuple[Event, Outcome]]] = defaultdict(list)
    dropped_fields: Counter[str] = Counter()
    events = ids = 0
    for message in messages:
        if events >= _MAX_EVENTS or ids >= _MAX_IDS:
            outcomes[message.id].append((Event(message.first_id, ()), _UNREAD))
            continue
        for reading in read_body(message.body, message.first_id, settings.rules):
            events += 1
            ids += len(reading.event.record_ids)
            dropped_fields[message.id] += reading.dropped_fields
            if reading.skip is None:
                arrivals.append(Arrival(message, reading.event))
            else:
                outcomes[message.id].append((reading.event, _skipped(reading.skip)))
    for arrival, outcome in deliver(arrivals):
        outcomes[arrival.message.id].append((arrival.event, outcome))

    verdicts = []
    for message in messages:
        overdue = now - message.sent_at >= settings.retry_hours * 3600
        failure = _failure([each for _, each in outcomes[message.id]], overdue=overdue)
        verdicts.append(Verdict(message, outcomes[message.id], failure, dropped_fields[message.id]))
    return verdicts


def _skipped(reason: Reject | Ignore) -> Outcome:
    return Rejected(reason) if isinstance(reason, Reject) else Ignored(reason)


def _failure(outcomes: Sequence[Outcome], *, overdue: bool) -> Failure | None:
    """A deferral outranks a rejection: the message's good events must get their runs first."""
    for outcome in outcomes:
        if isinstance(outcome, Deferred):
            progressing = any(isinstance(each, Started) for each in outcomes)
            if overdue and not progressing and outcome.tried:
                return Rejected(Reject.EXPIRED, f"last failure: {outcome.reason}")
            return outcome
    return next((each for each in outcomes if isinstance(each, Rejected)), None)


def dead_letter_rejected(
    verdicts: Sequence[Verdict], queues: Queues, *, fifo: bool
) -> list[Verdict]:
    """A rejected message that does not reach the dead-letter queue is deferred instead."""
    unsent = queues.send_dead_letters(
        {
            each.message.id: dead_letter(each.message, failure.reason, failure.detail, fifo=fifo)
            for each in verdicts
            if isinstance(failure := each.failure, Rejected)
        }
    )
    return [
        replace(verdict, failure=unsent[verdict.message.id])
        if verdict.message.id in unsent
        else verdict
        for verdict in verdicts
    ]


def plan_delays(
    verdicts: Sequence[Verdict],
    *,
    settings: TriggerSettings,
    now: float,
    jitter: Callable[[], float],
) -> list[tuple[Message, int]]:
    """Each deferred message with its wait.

    A FIFO group's messages all wait as long as its first.
    """
    delays: dict[str | None, int] = {}
    planned = []
    for verdict in verdicts:
        if isinstance(verdict.failure, Deferred):
            message = verdict.message
            age = now - message.sent_at
            if verdict.failure.reason is Defer.BACKLOG_FULL:
                delay = backlog_delay_seconds(
                    age,
                    jitter(),
                    receive_count=message.receive_count,
                    retry_hours=settings.retry_hours,
                )
            else:
                delay = delay_seconds(age, jitter())
            key = message.group if settings.fifo else message.id
            planned.append((message, delays.setdefault(key, delay)))
    return planned
