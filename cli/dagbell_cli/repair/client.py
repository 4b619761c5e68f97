"""Calls the gateway, and follows work that takes several calls to its end."""

import json
import os
import re
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import ClientError, NoCredentialsError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from dagbell.contract.names import gateway_name, gateway_url_variable
from dagbell.contract.repairs import (
    GATEWAY_TIMEOUT_SECONDS,
    BadRequestError,
    BusyError,
    PlanEndedError,
)
from dagbell.core.errors import ConfigError, DagbellError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import is_denial
from dagbell_cli.common.output import progress_bar, say

Json = dict[str, Any]

# Wait long enough for an interrupted command's lease on the queue to expire.
_PATIENCE_SECONDS = GATEWAY_TIMEOUT_SECONDS + 10
_SECONDS_BETWEEN_TRIES = 3
_ERRORS = {BadRequestError.code: ConfigError, PlanEndedError.code: PlanEndedError}
# A signed request carries the caller's session token, so it goes only to Lambda or to this machine.
_GATEWAY_URL = re.compile(r"(https://\w+\.lambda-url\.[\w-]+\.on\.aws|http://127\.0\.0\.1:\d+)/?")
_WHERE_URL_IS = "`cdk deploy` prints it, in the output that starts with GatewayForOperators."


class Gateway:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._function = gateway_name(deployment.name)
        patient = Config(read_timeout=_PATIENCE_SECONDS, retries={"total_max_attempts": 1})
        self._lambda = deployment.session.client("lambda", config=patient)

    def call(self, operation: str, **fields: object) -> Json:
        body = json.dumps({"operation": operation, **fields})
        for tries in range(_PATIENCE_SECONDS // _SECONDS_BETWEEN_TRIES):
            answer = self._post(self._url, body) if self._url else self._invoke(body)
            if answer.get("error") != BusyError.code:
                break
            if not tries:
                say(f"{answer['message']} Waiting...", to_stderr=True)
            time.sleep(_SECONDS_BETWEEN_TRIES)
        if "error" in answer:
            raise _ERRORS.get(answer["error"], DagbellError)(answer["message"])
        return answer

    def sweep(self, description: str, operation: str, place: Json, **fields: object) -> Json:
        with progress_bar(description) as advance:
            answer = self.call(operation, **place, **fields)
            while "sweep" in answer:
                advance(answer["seen"], answer["total"])
                answer = self.call("continue", **place, sweep=answer["sweep"])
        return answer

    def records(self, since: int) -> Iterator[Json]:
        cursor = None
        while True:
            page = self.call("audit", since=since, cursor=cursor)
            yield from page["records"]
            if not (cursor := page["cursor"]):
                return

    @cached_property
    def _url(self) -> str | None:
        """The gateway's function URL, which exists only if [operators] is configured."""
        variable = gateway_url_variable(self._deployment.name)
        if given := os.environ.get(variable, "").strip():
            if not _GATEWAY_URL.fullmatch(given):
                raise ConfigError(f"{variable} must be the gateway's function URL. {_WHERE_URL_IS}")
            return given
        try:
            return self._lambda.get_function_url_config(FunctionName=self._function)["FunctionUrl"]
        except self._lambda.exceptions.ResourceNotFoundException:
            return None
        except ClientError as error:
            if not is_denial(error):
                raise
            raise DagbellError(
                "Your role may not look up the gateway's URL (lambda:GetFunctionUrlConfig). If it "
                f"is listed in [operators], set {variable} to the URL instead. {_WHERE_URL_IS}"
            ) from None

    def _post(self, url: str, body: str) -> Json:
        session = self._deployment.session
        request = AWSRequest("POST", url, {"Content-Type": "application/json"}, body.encode())
        credentials = session.get_credentials()
        if credentials is None:
            raise NoCredentialsError
        SigV4Auth(credentials.get_frozen_credentials(), "lambda", session.region_name).add_auth(
            request
        )
        http = URLLib3Session(timeout=_PATIENCE_SECONDS, proxies=get_environ_proxies(url))
        response = http.send(request.prepare())
        try:
            answer = json.loads(response.content)
        except ValueError:
            answer = None
        if isinstance(answer, dict) and (response.status_code == 200 or "error" in answer):  # noqa: PLR2004
            return answer
        raise DagbellError(
            f"The gateway's URL answered {response.status_code}. If that is 403, add your role to "
            "[operators] and deploy. Otherwise run the command again: nothing is lost."
        )

    def _invoke(self, body: str) -> Json:
        try:
            response = self._lambda.invoke(
                FunctionName=self._function,
                Payload=json.dumps({"caller": self._caller, "body": body}),
            )
        except self._lambda.exceptions.ResourceNotFoundException:
            raise self._deployment.not_deployed(f"The gateway {self._function}") from None
        if "FunctionError" in response:
            raise DagbellError("The gateway crashed or timed out. Nothing is lost: try again.")
        return dict(json.loads(json.load(response["Payload"])["body"]))

    @cached_property
    def _caller(self) -> str:
        return self._deployment.session.client("sts").get_caller_identity()["Arn"]
