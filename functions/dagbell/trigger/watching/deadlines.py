"""Judges the deadlines that have passed, and tells the topic of each miss once.

An alarm's notice can name no ID, and says nothing of a further miss while it rings.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from dagbell.contract.answers import ExpectedId
from dagbell.contract.metrics import Metric
from dagbell.core.deferrals import Defer, DeferError, calling_aws
from dagbell.reading.rules import Expecting
from dagbell.trigger.common.expected import DAY, SECONDS_MISSED, Expected, Judgement
from dagbell.trigger.common.pause import Pause
from dagbell.trigger.common.services import Services

_IDS_IN_A_NOTICE = 100
_IDS_IN_THE_LOG = 5
_MAX_SUBJECT_LENGTH = 99
_SECONDS_OF_A_POLL = 20  # Lambda can take this long to deliver from a quiet queue.


class DeadlineWatch:
    def __init__(self, services: Services, rules: Expecting) -> None:
        self._services = services
        self._settings = services.settings
        self._expected = Expected(services, rules)
        self._seconds_unread = rules.batching_seconds + _SECONDS_OF_A_POLL

    def look(self) -> None:
        """If it cannot judge, `late` keeps its state and `function-failing` rings."""
        try:
            self._judge(self._services.clock())
        except DeferError as error:
            self._services.telemetry.sample(Metric.FAULTS, 1)
            advice = "Check that the function can reach DynamoDB, and publish to the alarm topic."
            self._services.telemetry.warn("deadlines_unjudged", advice, detail=error.detail)

    def _judge(self, now: float) -> None:
        expected, stored = self._expected, self._expected.progress()
        since = {name: stored.since.get(name, now) for name in expected.deadlines.series}
        oldest = now - SECONDS_MISSED
        known = expected.judge(since, max(stored.settled_until, oldest), stored.told_until)
        new = expected.judge(since, max(stored.told_until, oldest), now - self._seconds_unread)
        missing = [*known.missing, *new.missing]
        self._report(missing, is_whole=known.is_whole and new.is_whole)

        progress = replace(stored, since=since, day=int(now // DAY), told_until=new.last_due)
        progress = replace(progress, settled_until=_settled_until(known, new))
        if progress == stored or not expected.store(progress) or not new.missing:
            return
        try:
            self._tell(new.missing)
        except DeferError:
            with suppress(DeferError):  # The next watch then tries again.
                untold = replace(progress, told_until=stored.told_until)
                expected.store(replace(untold, version=stored.version + 1))
            raise

    def _report(self, missing: Sequence[ExpectedId], *, is_whole: bool) -> None:
        telemetry, ids = self._services.telemetry, list(dict.fromkeys(m.id for m in missing))
        if ids or is_whole:
            telemetry.sample(Metric.MISSING, len(ids))
        if ids:
            advice = f"Run `dagbell expected {self._settings.workflow}`."
            newest = ", ".join(ids[-_IDS_IN_THE_LOG:])
            telemetry.warn("late", advice, count=len(ids), detail=newest)

    def _tell(self, missing: Sequence[ExpectedId]) -> None:
        services, settings, key = self._services, self._settings, self._settings.workflow
        if not settings.alarm_topic_arn:
            return
        zone, held = settings.shaping.zone, Pause(services).obstacle()
        lines = [
            f"{each.id}, due {datetime.fromtimestamp(each.due, zone):%Y-%m-%d %H:%M %Z}"
            for each in missing[:_IDS_IN_A_NOTICE]
        ]
        if others := len(missing) - len(lines):
            lines.append(f"and {others} more")
        if held and held.reason is Defer.PAUSED:
            cause = f"{key} is paused, so these may be waiting unread in its queue:"
            advice = f"Run `dagbell resume {key}` when that is safe."
        else:
            cause = f"These have not come to {key} by their deadline:"
            advice = f"Ask the producer. If the files are there, run `dagbell doctor {key}`."
            if settings.queue_url.endswith(".fifo"):
                advice = f"They may be behind others in its queue: see `dagbell status`. {advice}"
        with calling_aws(services.deadline, Defer.INTERNAL_ERROR):
            services.client("sns").publish(
                TopicArn=settings.alarm_topic_arn,
                Subject=f"Late: {settings.name}/{key}"[:_MAX_SUBJECT_LENGTH],
                Message="\n".join([cause, *lines, advice, f"See `dagbell expected {key}`."]),
            )


def _settled_until(known: Judgement, new: Judgement) -> float:
    if missing := known.missing or (new.missing if known.is_whole else []):
        return missing[0].due - 1
    return new.last_due if known.is_whole else known.last_due
