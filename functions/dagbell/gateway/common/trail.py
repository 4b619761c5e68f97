"""The audit trail: a log group that the gateway can add to and read, but not alter or delete."""

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from dagbell.contract.repairs import RefusedError
from dagbell.core.errors import AWS_ERRORS, error_code

if TYPE_CHECKING:
    from mypy_boto3_logs import CloudWatchLogsClient

_FORMAT = 1


class TrailError(RefusedError):
    code = "no_trail"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The audit trail cannot be written ({cause}), so the gateway has stopped. "
            "Check its log group, then run the command again."
        )


class Trail:
    def __init__(self, client: "CloudWatchLogsClient", group: str) -> None:
        self._client = client
        self._group = group
        self._stream: str | None = None

    def record(self, fields: Mapping[str, object]) -> None:
        """Returns only once CloudWatch has the record."""
        now = time.time()  # Use the real clock, because CloudWatch rejects times far from its own.
        at = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"format": _FORMAT, "at": at, **fields})
        try:
            response = self._client.put_log_events(
                logGroupName=self._group,
                logStreamName=self._open_stream(),
                logEvents=[{"timestamp": int(now * 1000), "message": line}],
            )
        except AWS_ERRORS as error:
            self._stream = None
            raise TrailError(error_code(error)) from None
        if response.get("rejectedLogEventsInfo"):
            raise TrailError("rejected")

    def read(self, since: float, cursor: str | None) -> tuple[list[dict[str, Any]], str | None]:
        """A page of records, oldest first, and the cursor of the next."""
        more: dict[str, Any] = {"nextToken": cursor} if cursor else {}
        page = self._client.filter_log_events(
            logGroupName=self._group, startTime=max(int(since * 1000), 0), **more
        )
        return [_parse(event) for event in page["events"]], page.get("nextToken")

    def _open_stream(self) -> str:
        if self._stream is None:
            stream = uuid.uuid4().hex
            self._client.create_log_stream(logGroupName=self._group, logStreamName=stream)
            self._stream = stream
        return self._stream


def _parse(event: Mapping[str, Any]) -> dict[str, Any]:
    """Parse a record. A line in another format is marked "foreign" rather than failing the read."""
    with suppress(ValueError):
        match record := json.loads(event["message"]):
            case {"format": int(), "at": str(), "action": str(), "outcome": str()}:
                return dict(record)
    at = datetime.fromtimestamp(event["timestamp"] / 1000, UTC).isoformat()
    return {"at": at, "action": "unknown", "outcome": "foreign"}
