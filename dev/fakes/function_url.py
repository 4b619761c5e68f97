"""A function URL that says who is calling, which no emulator's does.

It does not check signatures. The caller is whoever the request's access key is listed for.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fakes.server import Request, Response, serving

Invoke = Callable[[dict[str, Any]], Mapping[str, Any]]


@contextmanager
def running_function_url(
    invoke: Invoke, people: Mapping[str, str], *, may_look_up: bool = True
) -> Iterator[str]:
    """Yields an address for AWS_ENDPOINT_URL_LAMBDA. It also answers where the URL is."""

    def answer(request: Request) -> Response:
        if request.method == "GET" and not may_look_up:
            return Response(403, {"Code": "AccessDeniedException", "Message": "Not authorized"})
        if request.method == "GET":
            return Response(200, {"FunctionUrl": f"http://{request.headers['Host']}/"})
        signer = re.search(
            r"Credential=(\w+)/\d+/[\w-]+/lambda/", request.headers.get("Authorization", "")
        )
        if not signer or signer[1] not in people:
            return Response(403, {"Message": "Forbidden"})
        context = {"authorizer": {"iam": {"userArn": people[signer[1]]}}}
        response = invoke({"requestContext": context, "body": request.body.decode()})
        return Response(response["statusCode"], json.loads(response["body"]))

    with serving(answer) as url:
        yield url
