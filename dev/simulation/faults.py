"""The function's ways to the outside world. Each call takes time, and can fail or be its last."""

import io
import json
import random
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import NewConnectionError, ProtocolError, ReadTimeoutError

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.trigger.delivery.packed.ledger import Ledger
from fakes.server import Request, Response
from simulation.scheduler import Scheduler

T = TypeVar("T")

# The chance of each, at every call.
_RATES = {"kill": 0.003, "error": 0.01, "lost reply": 0.02, "stall": 0.002, "late": 0.01}
_STALL_SECONDS = 25  # Long enough for a function's claims to look abandoned.
_LATEST_LANDING_SECONDS = 600
_AWS_SECONDS = 0.01
_CLAIMS_PER_TRANSACTION = 100


class Killed(BaseException):
    """It is not an Exception, because the function must get no chance to handle it."""


class Faults:
    def __init__(self, chance: random.Random, scheduler: Scheduler) -> None:
        self.are_on = False
        self.counts: Counter[str] = Counter()
        self.chance = chance
        self.scheduler = scheduler

    def strikes(self, name: str, rate: float) -> bool:
        if is_struck := self.are_on and self.chance.random() < rate:
            self.counts[name] += 1
        return is_struck

    def call(self, service: str, work: Callable[[], T], error: Exception, seconds: float) -> T:
        is_stalled = self.strikes("functions stalled between two calls", _RATES["stall"])
        self.scheduler.sleep(seconds + _STALL_SECONDS * is_stalled)
        self._maybe_kill()
        if self.strikes(f"{service} errors", _RATES["error"]):
            raise error
        result = work()
        self._maybe_kill()
        if self.strikes(f"{service} replies lost", _RATES["lost reply"]):
            raise error
        return result

    def _maybe_kill(self) -> None:
        if self.strikes("functions killed", _RATES["kill"]):
            raise Killed


class Faulty:
    """Passes every method call of `target` through the faults."""

    def __init__(self, target: object, service: str, faults: Faults, error: Exception) -> None:
        self._target = target
        self._call = partial(faults.call, service, error=error, seconds=_AWS_SECONDS)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._target, name)
        return lambda *arguments, **options: self._call(partial(method, *arguments, **options))


class FaultyLedger(Faulty):
    def __init__(self, ledger: Ledger, faults: Faults) -> None:
        super().__init__(ledger, "ledger", faults, DeferError(Defer.LEDGER_UNAVAILABLE))

    def claim(self, pack: str, holders: Mapping[str, str | None]) -> set[str]:
        """In several steps, as on DynamoDB, so that a pack can be left half claimed."""
        claim_some = self.__getattr__("claim")
        return {
            chunk
            for some in batches(holders.items(), max_count=_CLAIMS_PER_TRANSACTION)
            for chunk in claim_some(pack, dict(some))
        }


class FaultyPool:
    """Takes the place of urllib3's pool, and reaches Airflow without a socket."""

    def __init__(self, answer: Callable[[Request], Response], faults: Faults) -> None:
        self.seconds_a_call = 0.05
        self.is_refusing = False
        self._answer = answer
        self._faults = faults

    def urlopen(self, method: str, url: str, **options: Any) -> urllib3.HTTPResponse:  # noqa: ANN401
        if self.is_refusing:
            raise NewConnectionError(self, "refused")  # type: ignore[arg-type]
        body, timeout = options["body"] or b"", options["timeout"].total
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        request = Request(method, target, options["headers"], body, client_port=0)
        answer, faults, seconds = partial(self._answer, request), self._faults, self.seconds_a_call
        if faults.strikes("requests that timed out and landed later", _RATES["late"]):
            seconds = faults.chance.uniform(timeout, _LATEST_LANDING_SECONDS)
        if seconds > timeout:
            faults.scheduler.start(answer, after=seconds)
            faults.scheduler.sleep(timeout)
            raise ReadTimeoutError(self, url, "timed out")  # type: ignore[arg-type]
        response = faults.call("Airflow", answer, ProtocolError(), seconds)
        content = io.BytesIO(json.dumps(response.body).encode())
        return urllib3.HTTPResponse(content, status=response.status, preload_content=False)
