"""Polls for arrivals without blocking the event loop, and rides out failures."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from dagbell.core.errors import error_code

_log = logging.getLogger(__name__)

_MIN_INTERVAL_SECONDS = 1
_MAX_FAILURES_IN_A_ROW = 5

AsyncLook = Callable[[Sequence[str]], Awaitable[Sequence[str]]]


async def watch(look: AsyncLook, missing: Sequence[str], *, interval: float, until: float) -> None:
    """Return when a worker should look: all have arrived, time is up, or `look` keeps failing.

    `look` takes the IDs that were missing, and gives those that still are.
    """
    polling = asyncio.create_task(_poll(look, missing, max(interval, _MIN_INTERVAL_SECONDS)))
    try:  # A look that hangs must not put off the timeout.
        await asyncio.wait([polling], timeout=until - time.time())
    finally:
        polling.cancel()


async def _poll(look: AsyncLook, missing: Sequence[str], interval: float) -> None:
    failures = 0
    while missing and failures < _MAX_FAILURES_IN_A_ROW:
        await asyncio.sleep(interval)  # First, as the sensor has just looked.
        try:
            missing, failures = await look(missing), 0
        except Exception as error:  # noqa: BLE001 (a secrets backend can raise anything)
            failures += 1
            _log.warning("The triggerer could not read the arrivals (%s).", error_code(error))
