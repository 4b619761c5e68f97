"""Times as people type them and read them. All are in UTC unless they say otherwise."""

import time
from datetime import UTC, datetime
from typing import Annotated

import typer

from dagbell.core.errors import ConfigError
from dagbell_cli.common.options import seconds_in
from dagbell_cli.common.output import counted

Since = Annotated[
    str | None,
    typer.Option(help="Leave out runs that ended earlier: 12h, 2026-12-24 or 2026-12-24T05:30."),
]
Until = Annotated[str | None, typer.Option(help="Only runs that ended before this time.")]

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


def period(since: str | None, until: str | None = None) -> tuple[float | None, float | None]:
    start, end = _moment(since, "--since"), _moment(until, "--until")
    if start is not None and start >= (time.time() if end is None else end):
        raise ConfigError(f"--since must be earlier than {'now' if end is None else '--until'}.")
    return start, end


def _moment(text: str | None, option: str) -> float | None:
    if text is None:
        return None
    try:
        return max(time.time() - seconds_in(text, option), 0)
    except ConfigError:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(
            f"{option} must be a length of time such as 90m, 12h or 30d, "
            "or a time such as 2026-12-24 or 2026-12-24T05:30."
        ) from None
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)


def written(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def length_of(seconds: float) -> str:
    """In the largest unit of which there are at least two, rounded down."""
    for unit, size in _UNITS.items():
        if seconds >= 2 * size:
            return counted(int(seconds // size), unit)
    return counted(max(int(seconds), 0), "second")
