# ruff: noqa: INP001
"""Writes down what CloudFormation makes and what boto3 is asked to do, one line of JSON each.

The emulator imports this. In a function or a command, botocore loads it as a plugin. All of them
append to one file, so its order shows which policies were in force at each call.
"""

import json
import os
from typing import Any


def write(**entry: object) -> None:
    line = json.dumps({"emulator": os.environ.get("AWS_ENDPOINT_URL"), **entry}, default=str)
    with open(os.environ["RIG_JOURNAL"], "ab", buffering=0) as journal:  # noqa: PTH123
        journal.write(f"{line}\n".encode())  # One write, so that processes do not interleave.


def initialize_client_plugin(client: Any) -> None:  # noqa: ANN401 - of any service.
    def write_call(params: dict[str, Any], model: Any, **_: object) -> None:  # noqa: ANN401
        write(
            function=os.environ.get("AWS_LAMBDA_FUNCTION_NAME"),
            command=json.loads(os.environ.get("RIG_COMMAND", "null")),
            call={
                "service": client.meta.service_model.service_name,
                "region": client.meta.region_name,
                "operation": model.name,
                "request": params,
            },
        )

    client.meta.events.register("provide-client-params", write_call)
