"""How a custom resource answers CloudFormation."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import urllib3


def answer_after(work: Callable[[], object], event: Mapping[str, Any], physical_id: str) -> None:
    answer = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")} | {
        "PhysicalResourceId": physical_id,
        "Status": "SUCCESS",
    }
    try:
        work()
    except Exception as error:  # noqa: BLE001 (CloudFormation waits an hour for a reply)
        answer |= {"Status": "FAILED", "Reason": str(error)}
    urllib3.request("PUT", event["ResponseURL"], body=json.dumps(answer), timeout=10)
