"""Signs in to Amazon MWAA through its web login, with the function's role and no secret.

InvokeRestApi would allow only about 10 calls a second and paths of 64 characters.
https://docs.aws.amazon.com/mwaa/latest/userguide/access-mwaa-apache-airflow-rest-api.html
"""

from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from dagbell.airflow.auth import Session, bearer, discover
from dagbell.airflow.transport import Reply, Transport
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import AWS_ERRORS, error_code

if TYPE_CHECKING:
    from mypy_boto3_mwaa import MWAAClient

_AIRFLOW_3_LOGIN = "/pluginsv2/aws_mwaa/login"
_AIRFLOW_2_LOGIN = "/aws_mwaa/login"
_MAX_REDIRECTS = 3
_NO_SUCH_ROUTE = {HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED}


def mwaa_session(transport: Transport, client: "MWAAClient", environment: str) -> Session:
    url, token, first = _log_in(transport, client, environment, _AIRFLOW_3_LOGIN, "_token")
    if token:
        session = discover(transport, url, bearer(token, Defer.NOT_AIRFLOW))
        return replace(session, is_from_login=True)
    url, cookie, second = _log_in(transport, client, environment, _AIRFLOW_2_LOGIN, "session")
    if cookie:
        return discover(transport, url, {"Cookie": f"session={cookie}"})
    raise (second if first.status in _NO_SUCH_ROUTE else first).unexpected()


def _log_in(
    transport: Transport, client: "MWAAClient", environment: str, path: str, cookie: str
) -> tuple[str, str | None, Reply]:
    """Returns the web server's URL, the cookie if the login gave it, and the last reply."""
    try:
        grant = client.create_web_login_token(Name=environment)
    except AWS_ERRORS as error:
        raise DeferError(Defer.MWAA_REFUSED, error_code(error)) from None
    url = f"https://{grant['WebServerHostname']}"
    page = url + path
    reply = transport.request("POST", page, form={"token": grant["WebToken"]})
    cookies = dict(reply.cookies)
    # MWAA may set the cookie after a redirect. Follow redirects only on the same host, and send
    # only the cookies, never the login token.
    for _ in range(_MAX_REDIRECTS):
        page = urljoin(page, reply.location or "")
        if cookie in cookies or not reply.location or not page.startswith(f"{url}/"):
            break
        header = "; ".join(f"{name}={value}" for name, value in cookies.items())
        reply = transport.request("GET", page, headers={"Cookie": header})
        cookies |= reply.cookies
    return url, cookies.get(cookie) if reply.status < HTTPStatus.BAD_REQUEST else None, reply
