"""The ways of signing in to Airflow. Each returns a session: a URL and the headers to send."""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from dagbell.airflow.transport import Reply, Transport
from dagbell.core.deferrals import Defer, DeferError

Secret = Mapping[str, object]

LOGIN_REFUSALS = frozenset(
    {
        Defer.CREDENTIALS_REFUSED,
        Defer.SINGLE_SIGN_ON,
        Defer.NO_CLIENT_LOGIN,
        Defer.OWN_TOKEN_REFUSED,
    }
)
REFUSALS = LOGIN_REFUSALS | {Defer.FORBIDDEN}
LEAST_VERSION = "2.10"
NEWEST_TESTED_VERSION = "3.4"

_AIRFLOW_3_API = "/api/v2"
_AIRFLOW_2_API = "/api/v1"

# Airflow locks an address out after five failed logins in 40 seconds.
_PAUSE_SECONDS = 60
_REFUSED_LOGIN = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.TOO_MANY_REQUESTS,
}
# How the FAB and simple auth managers answer a login that has no username.
_UNKNOWN_GRANT = {HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY}
_BAD_TOKEN_DETAILS = ("Invalid JWT token", "Token Expired")
_HEADER_SAFE = re.compile(r"[!-~]+")


@dataclass(frozen=True, slots=True)
class Session:
    url: str
    api: str
    version: str
    headers: Mapping[str, str] = field(repr=False)
    is_from_login: bool = False  # Whether Airflow issued the token for this session.

    @property
    def is_airflow_2(self) -> bool:
        return self.api == _AIRFLOW_2_API

    def is_older_than(self, version: str) -> bool:
        """False if Airflow's version does not start with two numbers."""
        own = _release(self.version)
        return bool(own) and own < _release(version)

    def version_warning(self) -> str | None:
        said = f"Airflow {self.version} is"
        if self.is_older_than(LEAST_VERSION):
            return f"{said} older than {LEAST_VERSION}, the least supported version."
        if _release(self.version) > _release(NEWEST_TESTED_VERSION):
            return f"{said} newer than {NEWEST_TESTED_VERSION}, the newest tested version."
        return None

    def token_refusal(self, reply: Reply) -> DeferError | None:
        """The deferral if this session is new, and the reply refuses its token."""
        if reply.fields.get("detail") not in _BAD_TOKEN_DETAILS:
            return None
        return reply.deferral(
            Defer.OWN_TOKEN_REFUSED if self.is_from_login else Defer.CREDENTIALS_REFUSED
        )


class SignIn:
    """Opens sessions. After Airflow refuses credentials, it waits before sending them again."""

    def __init__(
        self,
        read_secret: Callable[[], Secret],
        open_session: Callable[[Secret], Session],
        clock: Callable[[], float],
    ) -> None:
        self._read_secret = read_secret
        self._open_session = open_session
        self._clock = clock
        self._secret: Secret | None = None
        self._refusal: DeferError | None = None
        self._refused_at = 0.0

    def __call__(self) -> Session:
        previous, self._secret = self._secret, self._read_secret()
        is_recent = self._clock() - self._refused_at < _PAUSE_SECONDS
        if self._refusal and is_recent and self._secret == previous:
            raise DeferError(self._refusal.reason, self._refusal.detail)
        self._refusal = None
        try:
            return self._open_session(self._secret)
        except DeferError as error:
            self.note(error)
            raise

    def note(self, error: DeferError) -> None:
        if error.reason in REFUSALS:
            self._refusal, self._refused_at = error, self._clock()


def token_session(transport: Transport, url: str, secret: Secret) -> Session:
    token = _secret_field(secret, "token").strip().removeprefix("Bearer ")
    # Hosted Airflows ask for the token even to tell their version.
    return discover(transport, url, bearer(token, Defer.SECRET_MALFORMED))


def password_session(transport: Transport, url: str, secret: Secret) -> Session:
    """Basic auth on Airflow 2, and a login for a token on Airflow 3."""
    login = {key: _secret_field(secret, key) for key in ("username", "password")}
    session = discover(transport, url, {})
    if session.is_airflow_2:
        return replace(session, headers=_basic(login))
    reply = transport.request("POST", f"{url}/auth/token", body=login)
    if reply.status == HTTPStatus.UNAUTHORIZED and _uses_single_sign_on(transport, url):
        raise reply.deferral(Defer.SINGLE_SIGN_ON)
    return _logged_in(session, reply)


def client_session(transport: Transport, url: str, secret: Secret) -> Session:
    """The Keycloak auth manager's login for a service account."""
    client = {key: _secret_field(secret, key) for key in ("client_id", "client_secret")}
    session = discover(transport, url, {})
    if session.is_airflow_2:
        raise DeferError(Defer.NO_CLIENT_LOGIN, "Airflow 2")
    login = {"grant_type": "client_credentials", **client}
    reply = transport.request("POST", f"{url}/auth/token", body=login)
    if reply.status in _UNKNOWN_GRANT:
        raise reply.deferral(Defer.NO_CLIENT_LOGIN)
    return _logged_in(session, reply)


# By the value of `airflow.auth`. MWAA is apart, as it needs no secret.
SESSION_OPENERS = {
    "password": password_session,
    "token": token_session,
    "client_credentials": client_session,
}


def _logged_in(session: Session, reply: Reply) -> Session:
    token = reply.fields.get("access_token")
    if reply.status in {HTTPStatus.OK, HTTPStatus.CREATED} and isinstance(token, str):
        return replace(session, headers=bearer(token, Defer.NOT_AIRFLOW), is_from_login=True)
    if reply.status in _REFUSED_LOGIN:
        raise reply.deferral(Defer.CREDENTIALS_REFUSED)
    raise reply.unexpected()


def _uses_single_sign_on(transport: Transport, url: str) -> bool:
    """Whether FAB runs under AUTH_OAUTH, where it answers a right password like a wrong one.

    Only then does it have this route, which sends an unknown provider back to the login page.
    """
    try:
        reply = transport.request("GET", f"{url}/auth/oauth-authorized/dagbell")
    except DeferError:
        return False  # The refused login must still be reported, so that it is not repeated.
    return (reply.location or "").endswith("/auth/login/")


def discover(transport: Transport, url: str, headers: Mapping[str, str]) -> Session:
    replies: list[Reply] = []
    for api in (_AIRFLOW_3_API, _AIRFLOW_2_API):
        reply = transport.request("GET", f"{url}{api}/version", headers=headers)
        if reply.status == HTTPStatus.OK and "version" in reply.fields:
            return Session(url, api, str(reply.fields["version"]), headers)
        replies.append(reply)
    # Every Airflow answers 404 for one of the two APIs, so report the other reply.
    relevant = next((each for each in replies if each.status != HTTPStatus.NOT_FOUND), replies[0])
    raise relevant.unexpected()


def _release(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()


def _secret_field(secret: Secret, key: str) -> str:
    value = secret.get(key)
    if not isinstance(value, str) or not value:
        raise DeferError(Defer.SECRET_MALFORMED, f"no {key}")
    return value


def bearer(token: str, reason_if_unfit: Defer) -> Mapping[str, str]:
    # Check the token here, because http.client would quote an invalid one in its error.
    if not _HEADER_SAFE.fullmatch(token):
        raise DeferError(reason_if_unfit, "invalid token")
    return {"Authorization": f"Bearer {token}"}


def _basic(login: Mapping[str, str]) -> Mapping[str, str]:
    pair = f"{login['username']}:{login['password']}".encode()
    return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
