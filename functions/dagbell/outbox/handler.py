"""The relay's Lambda entry point. A schedule calls it every minute."""

from functools import cache
from typing import TYPE_CHECKING

import boto3

from dagbell.contract.settings import load_settings
from dagbell.contract.shared_settings import RelaySettings
from dagbell.outbox.worker import Worker

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

_MILLISECONDS_FOR_A_LAST_LEASE = 60_000


@cache
def _worker() -> Worker:
    return Worker(load_settings(RelaySettings), boto3.Session(), federated=True)


def handler(_event: object, context: "LambdaContext") -> dict[str, int]:
    return _worker().run_once(
        lambda: context.get_remaining_time_in_millis() < _MILLISECONDS_FOR_A_LAST_LEASE
    )
