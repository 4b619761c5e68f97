"""What the fakes of AWS's services share: botocore's own errors, and the time that a call takes."""

from collections import Counter
from functools import cache
from typing import Any

from botocore.errorfactory import ClientExceptionsFactory
from botocore.exceptions import ClientError
from botocore.session import get_session

Json = dict[str, Any]

_BYTES_A_SECOND = 10_000_000


class Service:
    """Its calls are those of boto3's client. They return at once, and say how long they took."""

    name: str

    def __init__(self) -> None:
        self.exceptions = _exceptions_of(self.name)
        self.calls: Counter[str] = Counter()
        self.is_down = False  # The simulation's client then reaches nothing here.
        self.seconds_a_call = 0.01
        self.seconds_of_last_call = 0.0

    def error(self, code: str, message: str = "", **fields: object) -> ClientError:
        reply = {"Error": {"Code": code, "Message": message}, **fields}
        error: ClientError = self.exceptions.from_code(code)(reply, self.name)
        return error

    def _begin(self, operation: str) -> None:
        self.calls[operation] += 1
        self.seconds_of_last_call = self.seconds_a_call

    def _carry(self, size: int) -> None:
        self.seconds_of_last_call += size / _BYTES_A_SECOND


@cache
def _exceptions_of(service: str) -> Any:  # noqa: ANN401 (botocore makes the class as it runs)
    model = get_session().get_service_model(service)
    return ClientExceptionsFactory().create_client_exceptions(model)
