"""Airflow's REST API, as the person who runs the command."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import typer
import urllib3
from pydantic import TypeAdapter, ValidationError
from urllib3.exceptions import HTTPError

from dagbell.airflow.auth import SESSION_OPENERS, SignIn
from dagbell.airflow.mwaa import mwaa_session
from dagbell.airflow.transport import REPLY_TOO_LARGE, Reply, Transport
from dagbell.config import values
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import ConfigError, DagbellError
from dagbell.core.timing import Deadline
from dagbell_cli.airflow.proxies import ProxyAwarePool
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.output import warn

Json = dict[str, Any]

FAB_TOO_OLD = (
    "Airflow accepts your login, but its FAB provider takes no token on the API for users before "
    "version 3.2.0. Upgrade apache-airflow-providers-fab, or see Security > Users in the UI."
)

_SECONDS_FOR_A_CALL = 60
# Airflow fetches a whole log before it sends the first line.
_STREAM_TIMEOUT = urllib3.Timeout(connect=3, read=120)
_CHUNK_BYTES = 65_536
_RETRY_PAUSES_SECONDS = (1, 4, 15)
# A refusal may mean an expired token. If a new login did not help, wait this long before another.
_SECONDS_BETWEEN_LOGINS = 30
_REFUSED = {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
_OVERSIZED = {REPLY_TOO_LARGE: "The reply is over 4 MB.", "ReadTimeoutError": "It took too long."}
_NO_SUCH_DAG = "/dags/dagbell-checks-who-may-read-every-dag"
# The function's own advice for these names keys of dagbell.toml, which these commands do not read.
SIGN_IN_ADVICE = {
    Defer.BAD_CERTIFICATE: "If a private authority signed its certificate, give --ca-bundle.",
    Defer.CREDENTIALS_REFUSED: "Check the credentials. FAB takes passwords only under AUTH_DB and "
    "AUTH_LDAP.",
    Defer.MWAA_REFUSED: "Check --mwaa, and your AWS profile and region.",
    Defer.NOT_AIRFLOW: "Check --url and its path prefix.",
    Defer.SECRET_MALFORMED: "Check DAGBELL_AIRFLOW_TOKEN.",
    Defer.FORBIDDEN: "Check the credentials, and any firewall in front of Airflow.",
    Defer.UNREACHABLE: "Check the URL, and HTTPS_PROXY and NO_PROXY.",
}


class UnavailableError(DagbellError):
    """Airflow lacks the route, or the user lacks the permission."""


class RefusedError(UnavailableError):
    """Airflow answered 401 or 403."""


class NotFoundError(UnavailableError):
    """Airflow answered 404."""


class TooLargeError(UnavailableError):
    """Asking for less may work."""


class Api:
    def __init__(
        self, url: str | None, username: str | None, mwaa: str | None, ca_bundle: Path | None = None
    ) -> None:
        self._deadline = Deadline(time.time)
        self._pool = ProxyAwarePool(str(ca_bundle) if ca_bundle else None)
        self._transport = transport = Transport(self._deadline, pool=self._pool)
        self._refused_until = 0.0
        if mwaa:
            client = Deployment("", None).session.client("mwaa")
            self._sign_in = SignIn(dict, lambda _: mwaa_session(transport, client, mwaa), time.time)
        else:
            auth, secret = credentials(username)
            open_session = partial(SESSION_OPENERS[auth], transport, base_url(url))
            self._sign_in = SignIn(lambda: secret, open_session, time.time)
        self._renew()
        if warning := self.session.version_warning():
            warn(f"{warning} Some of what it stores may go unread.")

    @property
    def is_airflow_2(self) -> bool:
        return self.session.is_airflow_2

    def call(self, method: str, path: str, **query: object) -> Json | None:
        """The reply's JSON, or None for a 404. Paths under /auth are outside the API's root."""
        try:
            return dict(self._successful(path, partial(self._send, method, path, query)).fields)
        except NotFoundError:
            return None

    def stream(self, path: str, media_type: str, **query: object) -> Iterator[bytes]:
        """The reply's body in pieces, however long it is."""
        responses: list[urllib3.BaseHTTPResponse] = []

        def send() -> Reply:
            response = self._pool.urlopen(
                "GET",
                self._url(path, query),
                headers={"Accept": media_type, "User-Agent": "dagbell", **self.session.headers},
                redirect=False,
                preload_content=False,
                timeout=_STREAM_TIMEOUT,
            )
            responses.append(response)
            return Reply(response.status, _error_fields(response), {}, None)

        try:
            self._successful(path, send)
            if not responses[-1].headers.get("Content-Type", "").startswith(media_type):
                raise UnavailableError("Something other than Airflow answered, such as a login.")
            yield from responses[-1].stream(_CHUNK_BYTES)
        except HTTPError as error:
            raise _no_answer(type(error).__name__) from None
        finally:
            for response in responses:
                response.close()

    def require_every_dag(self) -> None:
        """Raise unless the user may read all DAGs. Listings leave the others out without a word.

        Only such a user is told that a DAG does not exist. Anyone else is refused.
        """
        try:
            self.call("GET", _NO_SUCH_DAG)
        except RefusedError:
            raise RefusedError(
                "The user may not read every DAG, and Airflow hides what the others hold. "
                "Use one with can_read on DAGs."
            ) from None

    def _successful(self, path: str, send: Callable[[], Reply]) -> Reply:
        """Send a request, again if need be and after a new login, and raise unless it succeeds."""
        reply = _with_retries(send)
        if reply.status in _REFUSED and self._may_have_expired(reply):
            self._renew()
            reply = _with_retries(send)
            if refusal := self.session.token_refusal(reply):
                raise _sign_in_failure(refusal)
            if reply.status in _REFUSED:
                self._refused_until = time.time() + _SECONDS_BETWEEN_LOGINS
        if reply.status < HTTPStatus.MULTIPLE_CHOICES:
            return reply
        if reply.status == HTTPStatus.NOT_FOUND:
            raise NotFoundError("Airflow answered 404.")
        is_fab_with_token = path.startswith("/auth/fab/") and not self.is_airflow_2
        if reply.status == HTTPStatus.UNAUTHORIZED and is_fab_with_token:  # A mere user gets 403.
            raise RefusedError(FAB_TOO_OLD)
        if reply.status in _REFUSED:
            check = "password and permissions" if self.is_airflow_2 else "permissions"
            raise RefusedError(f"Airflow answered {reply.status}. Check the user's {check}.")
        raise UnavailableError(f"Airflow answered {reply.status}. Look in its API server's log.")

    def _may_have_expired(self, reply: Reply) -> bool:
        is_about_token = self.session.token_refusal(reply) is not None
        return is_about_token or time.time() >= self._refused_until

    def _url(self, path: str, query: dict[str, object]) -> str:
        root = self.session.url + ("" if path.startswith("/auth/") else self.session.api)
        return f"{root}{path}?{urlencode(query)}"

    def _send(self, method: str, path: str, query: dict[str, object]) -> Reply:
        self._deadline.set(_SECONDS_FOR_A_CALL)
        try:
            return self._transport.request(
                method, self._url(path, query), headers=self.session.headers
            )
        except DeferError as error:
            if error.detail in _OVERSIZED:
                raise TooLargeError(_OVERSIZED[error.detail]) from None
            raise _no_answer(error.detail) from None

    def _renew(self) -> None:
        self._deadline.set(_SECONDS_FOR_A_CALL)
        try:
            self.session = self._sign_in()
        except DeferError as error:
            raise _sign_in_failure(error) from None


def path_of(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='')}" for part in parts)


def _with_retries(send: Callable[[], Reply]) -> Reply:
    for pause in _RETRY_PAUSES_SECONDS:
        reply = send()
        if reply.unexpected().reason is not Defer.UNAVAILABLE:
            return reply
        time.sleep(pause)
    return send()


def _error_fields(response: urllib3.BaseHTTPResponse) -> Json:
    """The JSON of a failed request. The body of any other is left unread."""
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        with suppress(ValueError, TypeError):
            return dict(json.loads(response.read(_CHUNK_BYTES)))
    return {}


def _no_answer(cause: str | None) -> UnavailableError:
    return UnavailableError(f"Airflow gave no usable answer ({cause}).")


def _sign_in_failure(error: DeferError) -> DagbellError:
    cause = ", ".join(filter(None, [error.reason, error.detail]))
    advice = SIGN_IN_ADVICE.get(error.reason, error.reason.advice)
    return DagbellError(f"Could not sign in to Airflow ({cause}). {advice}")


def base_url(url: str | None, otherwise: str = ", or --mwaa ENVIRONMENT") -> str:
    try:
        return str(TypeAdapter(values.BaseUrl).validate_python(url))
    except ValidationError:
        raise ConfigError(f"Give --url with Airflow's base URL{otherwise}.") from None


def credentials(username: str | None) -> tuple[str, dict[str, str]]:
    """The way to sign in, and its secret."""
    if not username and (token := os.environ.get("DAGBELL_AIRFLOW_TOKEN")):
        return "token", {"token": token}
    if not username and (client_id := os.environ.get("DAGBELL_AIRFLOW_CLIENT_ID")):
        if not (client_secret := os.environ.get("DAGBELL_AIRFLOW_CLIENT_SECRET")):
            raise ConfigError("Set DAGBELL_AIRFLOW_CLIENT_SECRET beside DAGBELL_AIRFLOW_CLIENT_ID.")
        return "client_credentials", {"client_id": client_id, "client_secret": client_secret}
    password = os.environ.get("DAGBELL_AIRFLOW_PASSWORD")
    if username and not password and sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, err=True)
    if not (username and password):
        raise ConfigError(
            "Give --username and set DAGBELL_AIRFLOW_PASSWORD, or set DAGBELL_AIRFLOW_TOKEN."
        )
    return "password", {"username": username, "password": password}
