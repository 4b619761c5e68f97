"""What the stack tells each function, and the one way in which a function loads it.

Settings are JSON, and are checked at synthesis. A function takes the fields of a file in its bundle
and adds those of an environment variable. Both are needed: only the variable can hold what
CloudFormation resolves, and only the file has room for more than Lambda's 4 KB of environment.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from dagbell.reading.rules import Expecting, ReadingRules
from dagbell.reading.shaping import Gathering, Shaping

T = TypeVar("T")
Delivery = Literal["direct", "packed", "gathered", "arrivals"]

SETTINGS_FILE = "settings.json"
SETTINGS_VARIABLE = "DAGBELL_SETTINGS"

_BUNDLE = Path(__file__).parents[2]


@dataclass(frozen=True, slots=True, kw_only=True)
class TriggerSettings:
    """These go in the variable if they fit, so that a stack's triggers can share a bundle."""

    name: str
    workflow: str
    # It has no default. A wrong guess, during a deployment, could run an event twice.
    delivery: Delivery
    dag_id: str = ""
    auth: str
    url: str = ""
    secret: str = ""
    mwaa_environment: str = ""
    ca_file: str | None = None
    queue_url: str
    dead_letter_queue_url: str
    fifo: bool
    max_ids_per_run: int
    ledger_table: str = ""
    notes_table: str = ""
    max_queued_runs: int
    max_concurrency: int
    retry_hours: float
    rules: ReadingRules
    shaping: Shaping = field(default_factory=Shaping)
    watch_minutes: int = 5
    alarm_on_run_minutes: int = 1440
    failed_runs_percent: float | None = None
    windows_table: str = ""
    wake_up_queue_url: str = ""
    arrivals_table: str = ""
    expecting: Expecting | None = None
    alarm_topic_arn: str = ""  # Only with `expecting`.
    # What must be in place for the sources to deliver.
    buckets: Sequence[str] = ()
    foreign_buckets: Sequence[str] = ()
    event_rules: Sequence[str] = ()  # Each name starts with "BUS/", unless the bus is the default.
    topics: Sequence[str] = ()

    @property
    def gathering(self) -> Gathering:
        """Only for a workflow whose delivery is "gathered"."""
        return cast("Gathering", self.shaping.gathering)


def load_settings(
    kind: type[T], environment: Mapping[str, str] = os.environ, bundle: Path = _BUNDLE
) -> T:
    file = bundle / SETTINGS_FILE
    fields = json.loads(file.read_bytes()) if file.exists() else {}
    resolved = json.loads(environment.get(SETTINGS_VARIABLE, "{}"))
    settings: T = _build(kind, laid_over(fields, resolved))
    return settings


def _build(kind: Any, value: Any) -> Any:  # noqa: ANN401 (any annotation, and any JSON)
    """The reverse of `dataclasses.asdict`. pydantic could do it, but would slow a cold start."""
    if not isinstance(value, dict):
        return value
    if isinstance(kind, UnionType):  # Always "X | None".
        return _build(get_args(kind)[0], value)
    if get_origin(kind) is Mapping:
        return {key: _build(get_args(kind)[1], each) for key, each in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{key: _build(hints[key], each) for key, each in value.items()})
    return value


def laid_over(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Any other value in `top`, even a list, replaces the base's."""
    merged = dict(base)
    for key, value in top.items():
        both_are_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = laid_over(base[key], value) if both_are_tables else value
    return merged
