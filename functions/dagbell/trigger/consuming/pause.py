"""Holds the messages of a paused workflow, in case something has enabled its mapping again."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from dagbell.contract.names import PAUSED_TAG
from dagbell.core.deferrals import Defer
from dagbell.core.errors import AWS_ERRORS, error_code
from dagbell.trigger.common.outcomes import Deferred, Outcome
from dagbell.trigger.common.telemetry import Telemetry
from dagbell.trigger.delivery.chunks import Arrival

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

HELD = Deferred(Defer.PAUSED, tried=False)  # Nothing has failed, so retry_hours does not end it.

# Disabling a mapping and deploying it again takes longer than this.
_SECONDS_TO_TRUST_RUNNING = 30


class Hold:
    def __init__(
        self,
        client: Callable[[], "SQSClient"],
        dead_letter_queue_url: str,
        telemetry: Telemetry,
        clock: Callable[[], float],
    ) -> None:
        self._client = client
        self._url = dead_letter_queue_url
        self._telemetry = telemetry
        self._clock = clock
        self._is_on = False
        self._read_at = -math.inf

    def is_on(self) -> bool:
        """If SQS does not answer, the last answer stands."""
        if self._is_on or self._clock() - self._read_at >= _SECONDS_TO_TRUST_RUNNING:
            self._read_at = self._clock()
            try:
                tags = self._client().list_queue_tags(QueueUrl=self._url).get("Tags", {})
            except AWS_ERRORS as error:
                advice = "Check that the function can reach SQS, or it may overlook a pause."
                self._telemetry.warn("pause_unknown", advice, detail=error_code(error))
            else:
                self._is_on = PAUSED_TAG in tags
        return self._is_on


def hold(arrivals: Sequence[Arrival]) -> Iterable[tuple[Arrival, Outcome]]:
    return ((arrival, HELD) for arrival in arrivals)
