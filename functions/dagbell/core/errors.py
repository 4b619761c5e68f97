"""Errors for people to read. Neither they nor a library's log may quote a message."""

import logging
import traceback
from collections.abc import Sequence
from pathlib import PurePath

from botocore.exceptions import BotoCoreError, ClientError

AWS_ERRORS = (BotoCoreError, ClientError)


class DagbellError(Exception):
    """The root of every error that dagbell raises on purpose."""


class ConfigError(DagbellError):
    """The configuration, or the way dagbell was called, is wrong."""


class PublishError(DagbellError):
    """Some events may not have reached the queue.

    Publishing them again under the same `event_ids` is harmless.
    """

    def __init__(self, message: str, event_ids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.event_ids = tuple(event_ids)


class SpannerError(DagbellError):
    """Names only the kind of failure, because Spanner's own errors quote keys and values."""

    def __init__(self, kind: str) -> None:
        super().__init__(
            f"Spanner failed ({kind}). Check spanner.database, your access to it, and that it has "
            "the table that `dagbell outbox ddl` prints."
        )


def error_code(error: Exception) -> str:
    """Name a failure without its text, which can quote the request."""
    if isinstance(error, ClientError):
        return error.response.get("Error", {}).get("Code", "ClientError")
    return type(error).__name__


def where_it_happened(error: Exception) -> str:
    """An exception's type and location. Its text is left out, because it may quote a body."""
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    places = " > ".join(f"{PurePath(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}"


def silence_libraries() -> None:
    """At debug level these log whole requests, which hold messages and secrets."""
    for name in ("boto3", "botocore", "google", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
