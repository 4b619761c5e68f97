"""The function's ways to the outside world, each of which can fail or be its last."""

import io
import json
import random
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import urllib3
from botocore.exceptions import ConnectionClosedError
from urllib3.exceptions import ProtocolError

from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.trigger.delivery.ledger import Ledger
from fakes.airflow import FakeAirflow
from fakes.server import Request, Response

T = TypeVar("T")

# The chance of each, at every call.
_RATES = {"kill": 0.01, "error": 0.01, "lost reply": 0.02, "overtaking": 0.03}
_CLAIMS_PER_TRANSACTION = 100


class Killed(BaseException):
    """Not an Exception, as the function must get no chance to handle it."""


class Faults:
    """`let_another_work` runs a whole other invocation while the caller stands still."""

    def __init__(self, chance: random.Random, let_another_work: Callable[[], bool]) -> None:
        self.counts: Counter[str] = Counter()
        self._chance = chance
        self._let_another_work = let_another_work

    def strikes(self, name: str, rate: float) -> bool:
        if is_struck := self._chance.random() < rate:
            self.counts[name] += 1
        return is_struck

    def call(self, service: str, work: Callable[[], T], error: Exception) -> T:
        if self._chance.random() < _RATES["overtaking"] and self._let_another_work():
            self.counts["functions overtaken between two calls"] += 1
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
        self._call = partial(faults.call, service, error=error)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._target, name)
        return lambda *arguments, **options: self._call(partial(method, *arguments, **options))


def faulty_sqs(queue: object, faults: Faults) -> Faulty:
    return Faulty(queue, "SQS", faults, ConnectionClosedError(endpoint_url="memory"))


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
    """Takes the place of urllib3's pool, and reaches the fake Airflow without a socket."""

    def __init__(self, airflow: FakeAirflow, faults: Faults) -> None:
        self._airflow = airflow
        self._faults = faults

    def urlopen(
        self, method: str, url: str, *, headers: Mapping[str, str], body: bytes | None, **_: object
    ) -> urllib3.HTTPResponse:
        request = Request(method, urlsplit(url).path, headers, body or b"", client_port=0)
        answer: Response = self._faults.call(
            "Airflow", partial(self._airflow.answer, request), ProtocolError()
        )
        self._airflow.requests.clear()
        content = io.BytesIO(json.dumps(answer.body).encode())
        return urllib3.HTTPResponse(content, status=answer.status, preload_content=False)
