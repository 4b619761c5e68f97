"""HTTP to Airflow: kept-alive connections, no redirects, and no call past the deadline."""

import json
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Protocol
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import (
    ConnectTimeoutError,
    HTTPError,
    ProtocolError,
    ReadTimeoutError,
    SSLError,
)
from urllib3.util import create_urllib3_context

from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.timing import Deadline

REPLY_TOO_LARGE = "ReplyTooLarge"
# A request that got no answer may still arrive. After this long, it is taken not to.
SECONDS_FOR_LATE_REQUESTS = 900

_CONNECT_SECONDS = 3
_REQUEST_SECONDS = 15
_MIN_REQUEST_SECONDS = 1
# A call that was given less than this and timed out says nothing about Airflow. Even the shortest
# invocation gives its first call more, so an Airflow that hangs is still reported as unreachable.
_FAIR_SECONDS = 10
_MAX_REPLY_BYTES = 4_000_000
_CHUNK_BYTES = 65_536
_COOKIE = re.compile(r"([\w.-]+)=([!-:<-~]+)", re.ASCII)

_NEVER_SENT = {None, "NewConnectionError", "NameResolutionError", "ConnectTimeoutError"}
_UNAVAILABLE = {
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    fields: Mapping[str, Any] = field(repr=False)  # Empty unless the body is a JSON object.
    cookies: Mapping[str, str] = field(repr=False)
    location: str | None = field(repr=False)

    @property
    def is_airflows_error(self) -> bool:
        """Whether an error came from Airflow. Those of a proxy or firewall have no `detail`."""
        return "detail" in self.fields

    def unexpected(self) -> DeferError:
        """The deferral for a status that the caller does not handle itself."""
        if self.status in _UNAVAILABLE:
            return self.deferral(Defer.UNAVAILABLE)
        if self.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return self.deferral(Defer.SERVER_ERROR)
        if self.status == HTTPStatus.UNAUTHORIZED:
            return self.deferral(Defer.CREDENTIALS_REFUSED)
        if self.status == HTTPStatus.FORBIDDEN:
            return self.deferral(Defer.FORBIDDEN)
        return self.deferral(Defer.NOT_AIRFLOW)

    def deferral(self, reason: Defer) -> DeferError:
        return DeferError(reason, f"HTTP {self.status}")


class Pool(Protocol):
    def urlopen(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse: ...  # noqa: ANN401


def pool_options(ca_file: str | None) -> dict[str, Any]:
    """The options of a urllib3 pool that trusts that file's authorities, or else the system's."""
    if ca_file is None:
        return {"retries": False}
    # From Python 3.13, urllib3 refuses an authority that has no key usage extension, and a plain
    # `openssl req -x509` writes none. Signatures, dates and the host's name are still checked.
    context = create_urllib3_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return {"retries": False, "ca_certs": ca_file, "ssl_context": context}


class Transport:
    """Sends requests, and passes each one's duration and status (None if no reply) to `observe`."""

    def __init__(
        self,
        deadline: Deadline,
        observe: Callable[[float, int | None], None] = lambda *_: None,
        ca_file: str | None = None,
        *,
        pool: Pool | None = None,
    ) -> None:
        self._deadline = deadline
        self._observe = observe
        self._pool = pool or urllib3.PoolManager(**pool_options(ca_file))

    def request(  # noqa: PLR0913
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, object] | None = None,
        form: Mapping[str, str] | None = None,
        may_repeat: bool = True,
    ) -> Reply:
        headers = {"Accept": "application/json", "User-Agent": "dagbell", **(headers or {})}
        content = None
        if body is not None:
            headers["Content-Type"] = "application/json"
            content = json.dumps(body).encode()
        elif form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            content = urlencode(form).encode()

        seconds_before = self._deadline.seconds_left
        try:
            exchange = self._exchange_with_one_retry if may_repeat else self._exchange
            reply = exchange(method, url, headers, content)
        except HTTPError as error:
            self._observe(seconds_before - self._deadline.seconds_left, None)
            raise DeferError(_reason_for(error, seconds_before), type(error).__name__) from None
        self._observe(seconds_before - self._deadline.seconds_left, reply.status)
        return reply

    def _exchange_with_one_retry(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None
    ) -> Reply:
        try:
            return self._exchange(method, url, headers, content)
        except ProtocolError:
            # A kept connection can die while Lambda is frozen.
            return self._exchange(method, url, headers, content)

    def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None
    ) -> Reply:
        seconds = min(self._deadline.seconds_left, _REQUEST_SECONDS)
        if seconds < _MIN_REQUEST_SECONDS:
            raise DeferError(Defer.OUT_OF_TIME)
        response = self._pool.urlopen(
            method,
            url,
            headers=headers,
            body=content,
            redirect=False,
            preload_content=False,
            timeout=urllib3.Timeout(total=seconds, connect=_CONNECT_SECONDS),
        )
        cookies = map(_COOKIE.match, response.headers.getlist("Set-Cookie"))
        return Reply(
            response.status,
            _json_object(self._read(response, seconds)),
            {cookie[1]: cookie[2] for cookie in cookies if cookie},
            response.get_redirect_location() or None,
        )

    def _read(self, response: urllib3.BaseHTTPResponse, seconds_given: float) -> bytearray:
        """Read in pieces, as a socket's timeout does not stop a body that trickles in."""
        content = bytearray()
        while chunk := self._next_chunk(response):
            content += chunk
            if len(content) > _MAX_REPLY_BYTES or self._deadline.seconds_left <= 0:
                response.close()
                response.release_conn()
                if len(content) > _MAX_REPLY_BYTES:
                    raise DeferError(Defer.UNREACHABLE, REPLY_TOO_LARGE)
                is_fair = seconds_given >= _FAIR_SECONDS
                raise DeferError(
                    Defer.UNREACHABLE if is_fair else Defer.OUT_OF_TIME, "EndlessReply"
                )
        response.release_conn()
        return content

    def _next_chunk(self, response: urllib3.BaseHTTPResponse) -> bytes:
        if socket := getattr(response.connection, "sock", None):
            socket.settimeout(min(max(self._deadline.seconds_left, 0.1), _REQUEST_SECONDS))
        return response.read1(_CHUNK_BYTES)


def is_unanswered(reason: Defer, detail: str | None) -> bool:
    """Whether a request that failed like this was sent, and nobody has said what became of it."""
    if reason in {Defer.UNREACHABLE, Defer.OUT_OF_TIME}:
        return detail not in _NEVER_SENT
    return detail in {"HTTP 502", "HTTP 504"}


def _reason_for(error: HTTPError, seconds_given: float) -> Defer:
    if isinstance(error, SSLError):
        return Defer.BAD_CERTIFICATE
    if isinstance(error, ReadTimeoutError) and seconds_given < _FAIR_SECONDS:
        return Defer.OUT_OF_TIME
    # The type must be exact, because a refused connection is a subclass.
    if type(error) is ConnectTimeoutError and seconds_given < _CONNECT_SECONDS:
        return Defer.OUT_OF_TIME
    return Defer.UNREACHABLE


def _json_object(content: bytearray) -> Mapping[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
