"""Works out a run's conf, its logical date and its window's key from its record IDs.

Guarantee: a value is a constant from the configuration, or is made of constants and pieces of a
record ID. Nothing else of a message is known here.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from dagbell.core.reasons import Reject, RejectError
from dagbell.core.runs import Shape
from dagbell.reading.templates import Template, parse_template

S3_URI = parse_template("s3://{bucket}/{key}")

# Python alone would take any character between the date and the time, even a digit.
_ISO_START = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})([T ].+)?", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Gathering:
    """The rules by which events collect in windows."""

    key: str = ""
    max_wait_seconds: int
    quiet_seconds: int | None = None
    until: Sequence[str] = ()
    if_incomplete: Literal["reject", "run"] = "reject"
    one_at_a_time: bool = False

    def key_in(self, pieces: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
        """The key's pieces. As one text, "{a}-{b}" could be the same for different pieces."""
        return tuple((name, pieces[name]) for name in sorted({*parse_template(self.key).names}))

    def key_text(self, pieces: Mapping[str, str]) -> str:
        return parse_template(self.key).fill(pieces)

    def awaited(self, pieces: Mapping[str, str]) -> tuple[str, ...]:
        """The record IDs that complete a window."""
        return tuple(dict.fromkeys(parse_template(each).fill(pieces) for each in self.until))


@dataclass(frozen=True, kw_only=True)
class Shaping:
    id_format: str | None = None
    conf: Mapping[str, Any] = field(default_factory=dict)
    logical_date: str | None = None
    if_date_taken: Literal["reject", "skip", "rerun"] = "reject"
    gathering: Gathering | None = None

    @cached_property
    def templates(self) -> dict[str, Template]:
        """The entries of conf that take something from the ID."""
        texts = {key: value for key, value in self.conf.items() if isinstance(value, str)}
        return {key: each for key, text in texts.items() if (each := parse_template(text)).names}

    @property
    def constants(self) -> dict[str, Any]:
        return {
            key: parse_template(value).fill({}) if isinstance(value, str) else value
            for key, value in self.conf.items()
            if key not in self.templates
        }

    @property
    def reads_ids(self) -> bool:
        return bool(self.id_format or self.logical_date or self.templates or self.gathering)

    def pieces_of(self, record_id: str) -> dict[str, str]:
        """Raises `RejectError` if the ID does not fit `id_format`."""
        pieces = {"id": record_id, **(S3_URI.pieces_of(record_id) or {})}
        if self.id_format:
            named = parse_template(self.id_format).pieces_of(record_id)
            if named is None:
                raise RejectError(Reject.WRONG_ID_FORMAT, "the ID does not fit id_format")
            pieces |= named
        return pieces

    def shape_of(self, record_id: str) -> Shape:
        """Raises `RejectError` if the ID does not give what the run needs."""
        pieces = self.pieces_of(record_id)
        try:
            window_key = self.gathering.key_in(pieces) if self.gathering else ()
            if self.gathering:
                self.gathering.awaited(pieces)
            conf = tuple((key, each.fill(pieces)) for key, each in self.templates.items())
            date = parse_template(self.logical_date).fill(pieces) if self.logical_date else None
        except KeyError:
            detail = "{bucket} and {key} need an ID that starts with s3://"
            raise RejectError(Reject.WRONG_ID_FORMAT, detail) from None
        return Shape(conf, None if date is None else instant_in(date), window_key)

    def preview(self, shape: Shape, record_ids: Sequence[str]) -> dict[str, Any]:
        """The conf and the date that Airflow would get, for the CLI to show."""
        conf = {"record_ids": list(record_ids), **self.constants, **dict(shape.conf)}
        date = shape.logical_date
        return {"conf": conf} | ({"logical_date": date.isoformat()} if date else {})


def instant_in(text: str) -> datetime:
    """The date or time in UTC, which is also its zone unless it has an offset."""
    if _ISO_START.fullmatch(text):
        with suppress(ValueError, OverflowError):
            found = datetime.fromisoformat(text)
            return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    raise RejectError(
        Reject.INVALID_DATE, "it must read like 2026-12-24, 20261224 or 2026-12-24T05"
    )
