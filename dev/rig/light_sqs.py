"""The two calls that the poller makes, without boto3.

Lambda's own pollers run on AWS's machines. Through boto3, their stand-in would take more of this
machine than the function or Airflow, and every benchmark would measure that.
"""

from http import HTTPStatus
from typing import Any

import urllib3

from rig.errors import RigError
from rig.isolation import DUMMY_KEY, REGION

Json = dict[str, Any]

_CONNECTIONS = 8
_TIMEOUT_SECONDS = 60
# The emulator reads the account, the region and the service from this, and checks no signature.
_AUTHORIZATION = f"AWS4-HMAC-SHA256 Credential={DUMMY_KEY}/20000101/{REGION}/sqs/aws4_request"


class LightSqs:
    """Its answers are boto3's, except that binary values stay in Base64."""

    def __init__(self, endpoint: str) -> None:
        self._pool = urllib3.connection_from_url(
            endpoint, maxsize=_CONNECTIONS, timeout=_TIMEOUT_SECONDS
        )

    def receive_message(self, **request: object) -> Json:
        return self._call("ReceiveMessage", request)

    def delete_message_batch(self, **request: object) -> Json:
        return self._call("DeleteMessageBatch", request)

    def _call(self, action: str, request: Json) -> Json:
        headers = {
            "Authorization": _AUTHORIZATION,
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"AmazonSQS.{action}",
        }
        # The emulator may have closed an idle connection.
        retries = urllib3.Retry(2, allowed_methods=None)
        reply = self._pool.request("POST", "/", json=request, headers=headers, retries=retries)
        if reply.status != HTTPStatus.OK:
            raise RigError(f"The emulator answered {action} with {reply.status}: {reply.data!r}")
        return dict(reply.json())
