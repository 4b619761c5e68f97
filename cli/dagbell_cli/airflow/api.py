"""Airflow's REST API, as the person who runs the command."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, Self
from urllib.parse import quote, urlencode

import typer
from pydantic import TypeAdapter, ValidationError

from dagbell.airflow.auth import SignIn, password_session, token_session
from dagbell.airflow.mwaa import mwaa_session
from dagbell.airflow.transport import Reply, Transport
from dagbell.config import values
from dagbell.core.deadline import Deadline
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import ConfigError, DagbellError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.output import progress_bar

Json = dict[str, Any]
Url = Annotated[str | None, typer.Option(envvar="DAGBELL_AIRFLOW_URL", help="Airflow's base URL.")]
Username = Annotated[
    str | None,
    typer.Option(
        envvar="DAGBELL_AIRFLOW_USERNAME",
        help="The Airflow user. Its password is asked for, or read from DAGBELL_AIRFLOW_PASSWORD. "
        "To use a token instead, set DAGBELL_AIRFLOW_TOKEN.",
    ),
]
Mwaa = Annotated[
    str | None, typer.Option(help="An MWAA environment, in place of a URL and a user.")
]

_PAGE_SIZE = 100  # Airflow's default maximum.
_SECONDS_FOR_A_CALL = 60
_RETRY_PAUSES_SECONDS = (1, 4, 15)


class UnavailableError(DagbellError):
    """Airflow lacks the route, or the user lacks the permission."""


@dataclass
class Api:
    _transport: Transport
    _deadline: Deadline
    _sign_in: SignIn

    def __post_init__(self) -> None:
        self._renew()

    @classmethod
    def connect(cls, url: str | None, username: str | None, mwaa: str | None) -> Self:
        deadline = Deadline(time.time)
        transport = Transport(deadline)
        if mwaa:
            client = Deployment("", None).session.client("mwaa")
            return cls(
                transport,
                deadline,
                SignIn(dict, lambda _: mwaa_session(transport, client, mwaa), time.time),
            )
        secret = _credentials(username)
        open_session = token_session if "token" in secret else password_session
        return cls(
            transport,
            deadline,
            SignIn(lambda: secret, partial(open_session, transport, _base_url(url)), time.time),
        )

    @property
    def is_airflow_2(self) -> bool:
        return self._session.is_airflow_2

    def call(self, method: str, path: str, **query: object) -> Json | None:
        """The reply's JSON, or None for a 404. Paths under /auth are outside the API's root."""
        reply = self._send_with_retries(method, path, query)
        if reply.status == HTTPStatus.UNAUTHORIZED:  # A long scan can outlast its token.
            self._renew()
            reply = self._send_with_retries(method, path, query)
        if reply.status < HTTPStatus.MULTIPLE_CHOICES:
            return dict(reply.fields)
        if reply.status == HTTPStatus.NOT_FOUND:
            return None
        is_refusal = reply.status in {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
        advice = "Check the user's permissions." if is_refusal else "Run the command again."
        raise UnavailableError(f"Airflow answered {reply.status}. {advice}")

    def items(self, description: str, path: str, key: str, **query: object) -> Iterator[Json]:
        """Yield every item of a paged listing, and show a progress bar."""
        with progress_bar(description) as advance:
            for page, seen, total in self.pages(path, key, **query):
                yield from page
                advance(seen, total)

    def pages(self, path: str, key: str, **query: object) -> Iterator[tuple[list[Json], int, int]]:
        """Yield each page, with the number of items so far and the total."""
        seen = 0
        while True:
            page = self.call("GET", path, limit=_PAGE_SIZE, offset=seen, **query)
            if page is None or key not in page:
                raise UnavailableError("This Airflow does not offer it through its API.")
            seen += len(page[key])
            yield page[key], seen, page["total_entries"]
            if not page[key] or seen >= page["total_entries"]:
                return

    def _send_with_retries(self, method: str, path: str, query: dict[str, object]) -> Reply:
        for pause in _RETRY_PAUSES_SECONDS:
            reply = self._send(method, path, query)
            if reply.unexpected().reason is not Defer.UNAVAILABLE:
                return reply
            time.sleep(pause)
        return self._send(method, path, query)

    def _send(self, method: str, path: str, query: dict[str, object]) -> Reply:
        session = self._session
        root = session.url + ("" if path.startswith("/auth/") else session.api)
        self._deadline.set(_SECONDS_FOR_A_CALL)
        try:
            return self._transport.request(
                method, f"{root}{path}?{urlencode(query)}", headers=session.headers
            )
        except DeferError as error:
            raise UnavailableError(f"Airflow gave no usable answer ({error.detail}).") from None

    def _renew(self) -> None:
        self._deadline.set(_SECONDS_FOR_A_CALL)
        try:
            self._session = self._sign_in()
        except DeferError as error:
            raise DagbellError(
                f"Could not sign in to Airflow ({error.reason}). Check the URL and the credentials."
            ) from None


def path_of(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='')}" for part in parts)


def _base_url(url: str | None) -> str:
    try:
        return str(TypeAdapter(values.BaseUrl).validate_python(url))
    except ValidationError:
        raise ConfigError("Give --url with Airflow's base URL, or --mwaa ENVIRONMENT.") from None


def _credentials(username: str | None) -> dict[str, str]:
    if not username and (token := os.environ.get("DAGBELL_AIRFLOW_TOKEN")):
        return {"token": token}
    password = os.environ.get("DAGBELL_AIRFLOW_PASSWORD")
    if username and not password and sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, err=True)
    if not (username and password):
        raise ConfigError(
            "Give --username and set DAGBELL_AIRFLOW_PASSWORD, or set DAGBELL_AIRFLOW_TOKEN."
        )
    return {"username": username, "password": password}
