"""The dates for which a DAG has tasks. For any other, Airflow makes an empty run that succeeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True)
class DateRange:
    start: datetime | None
    end: datetime | None

    def __contains__(self, date: datetime) -> bool:
        return (self.start or date) <= date <= (self.end or date)


def ranges_of(details: Mapping[str, Any], tasks: Sequence[Mapping[str, Any]]) -> list[DateRange]:
    """Tasks know best, because a date in default_args reaches them and not their DAG."""
    return list({_range_in(each) for each in tasks or [details]})


def _range_in(fields: Mapping[str, Any]) -> DateRange:
    start, end = (fields.get(key) for key in ("start_date", "end_date"))
    return DateRange(start and datetime.fromisoformat(start), end and datetime.fromisoformat(end))
