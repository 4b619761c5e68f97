"""A stand-in for `Publisher`, for the unit tests of programs that publish events."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dagbell.config import DEFAULT_PATH, WorkflowConfig, load_config
from dagbell.core.errors import ConfigError
from dagbell.core.reasons import RejectError
from dagbell.reading.ids import record_id
from dagbell.sqs.publisher import Publisher, RecordIds, record_id_texts

__all__ = ["FakePublisher", "PublishedEvent"]


@dataclass(frozen=True, slots=True)
class PublishedEvent:
    record_ids: list[str]
    event_id: str
    group: str | None = None


class FakePublisher(Publisher):
    """Records events in `events`, and sends nothing. It needs no AWS settings.

    Given a workflow's key, it raises `ConfigError` for an ID that the workflow's function would
    make a dead letter. `config` is the file that describes the workflow.
    """

    def __init__(self, workflow: str | None = None, *, config: str | Path = DEFAULT_PATH) -> None:
        self.events: list[PublishedEvent] = []
        self._workflow = None if workflow is None else _workflow_in(workflow, Path(config))

    @property
    def record_ids(self) -> list[str]:
        """Every record ID that was published, in order."""
        return [each for event in self.events for each in event.record_ids]

    def publish_many(
        self, events: Iterable[tuple[RecordIds, str | None]], *, group: str | None = None
    ) -> int:
        before = len(self.events)
        for record_ids, event_id in events:
            texts = record_id_texts(record_ids)
            self._check(texts)
            self.events.append(PublishedEvent(texts, _event_id(event_id), group))
        return len(self.events) - before

    def _check(self, texts: list[str]) -> None:
        if self._workflow is None:
            return
        shaping = self._workflow.shaping
        for position, text in enumerate(texts, start=1):
            try:
                shaping.shape_of(record_id(text, self._workflow.id_pattern, self._workflow.screen))
            except RejectError as error:
                raise ConfigError(
                    f"Record ID {position} of this event would be rejected as {error.reason}: "
                    f"{error.detail}. {error.reason.advice}"
                ) from None


def _event_id(given: str | None) -> str:
    if given is None:
        return str(uuid.uuid4())
    try:
        (text,) = record_id_texts([given])
    except ConfigError as error:
        raise ConfigError(str(error).replace("record ID", "event ID")) from None
    return text


def _workflow_in(workflow: str, path: Path) -> WorkflowConfig:
    workflows = load_config(path).workflows
    if workflow not in workflows:
        raise ConfigError(f"{path} has no workflow {workflow}. It has {', '.join(workflows)}.")
    return workflows[workflow]
