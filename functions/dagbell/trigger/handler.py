"""The Lambda entry point. It routes each invocation to one of the trigger's three jobs."""

# ruff: noqa: PLC0415 - a job that is seldom asked for must not slow the cold start of a batch.

import random
import time
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from dagbell.contract.questions import LOOKING, LOOKING_ALIAS, QUESTION_KEY, WATCH
from dagbell.contract.settings import TriggerSettings, load_settings
from dagbell.core.errors import DagbellError, silence_libraries
from dagbell.core.timing import Timing
from dagbell.trigger.common.services import Services
from dagbell.trigger.consuming.consumer import Consumer

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

Job = Callable[[Mapping[str, Any]], dict[str, Any]]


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
        self._services = Services(settings, Timing(clock, sleep, jitter))

    def __call__(self, event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
        self._services.begin(context.aws_request_id, context.get_remaining_time_in_millis() / 1000)
        if QUESTION_KEY not in event:
            return self._consume(event)
        return self._watch(event) if event[QUESTION_KEY] == WATCH else self._answer(event)

    @cached_property
    def _consume(self) -> Job:
        return Consumer(self._services).consume

    @cached_property
    def _watch(self) -> Job:
        from dagbell.trigger.watching.watch import Watch

        return Watch(self._services).look

    @cached_property
    def _answer(self) -> Job:
        from dagbell.trigger.answering.answers import Answers

        return Answers(self._services).answer


@cache
def _trigger() -> Trigger:
    return Trigger(load_settings(TriggerSettings), clock=time.time, jitter=random.random)


def handler(event: Mapping[str, Any], context: "LambdaContext") -> dict[str, Any]:
    qualifier = context.invoked_function_arn.split(":")[7:]
    if qualifier == [LOOKING_ALIAS] and event.get(QUESTION_KEY) not in LOOKING:
        # Lambda would take a polite answer to a batch as leave to delete its messages.
        raise DagbellError(f"The alias {LOOKING_ALIAS} answers only what changes nothing.")
    return _trigger()(event, context)
