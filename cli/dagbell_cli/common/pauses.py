"""Reads and writes the record of a pause, and finds the mappings that a pause disables."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from dagbell.contract.names import PAUSED_BY_TAG, PAUSED_TAG, PAUSED_WHY_TAG, WorkflowNames
from dagbell.core.errors import ConfigError
from dagbell.reading.screen import require_impersonal, suspected_kind
from dagbell_cli.common.deployment import Deployment

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient

_TAGS = (PAUSED_TAG, PAUSED_BY_TAG, PAUSED_WHY_TAG)
_RESUMED_WHY_TAG = "dagbell:resumed-why"
_MAX_TAG_LENGTH = 256
_MAX_TAGS = 50
_SEPARATOR = "=="  # No encoded text has it.


@dataclass(frozen=True)
class Pause:
    since: str
    by: str
    why: str

    def __str__(self) -> str:
        return f"paused since {self.since} by {self.by}: {self.why}"


def checked_reason(why: str) -> str:
    require_impersonal(" ".join(why.split()), "--why", ConfigError)
    if len(_encoded(why.strip())) > _MAX_TAG_LENGTH:
        raise ConfigError(f"--why is too long for a tag of {_MAX_TAG_LENGTH} characters.")
    return why.strip() or "no reason given"


def pause_of(deployment: Deployment, names: WorkflowNames) -> Pause | None:
    tags = deployment.tags_at(deployment.queue_url(names.dead_letter_queue))
    if PAUSED_TAG not in tags:
        return None
    tags |= dict(zip(_TAGS, tags[PAUSED_TAG].split(_SEPARATOR, 2), strict=False))
    since, by, why = (unquote(tags.get(tag, "unknown").replace("=", "%")) for tag in _TAGS)
    kind = suspected_kind(why, is_prose=True)  # 0.2.0 stored any reason.
    return Pause(since, by, f"<{kind}, or text with one>" if kind else why)


def record_pause(deployment: Deployment, names: WorkflowNames, pause: Pause) -> None:
    """The user's tags can leave room for only one more, which then says all that it can."""
    sqs, url = deployment.sqs, deployment.queue_url(names.dead_letter_queue)
    values = [_encoded(each) for each in astuple(pause)]
    present = deployment.tags_at(url)
    if sum(not key.startswith("aws:") for key in {*present, *_TAGS}) > _MAX_TAGS:
        sqs.untag_queue(QueueUrl=url, TagKeys=[_RESUMED_WHY_TAG])
        values = [_SEPARATOR.join(values)]
    tags = {tag: value[:_MAX_TAG_LENGTH] for tag, value in zip(_TAGS, values, strict=False)}
    sqs.tag_queue(QueueUrl=url, Tags=tags)


def record_resumption(deployment: Deployment, names: WorkflowNames, why: str) -> None:
    url = deployment.queue_url(names.dead_letter_queue)
    deployment.sqs.untag_queue(QueueUrl=url, TagKeys=_TAGS)  # This makes room for the reason.
    deployment.sqs.tag_queue(QueueUrl=url, Tags={_RESUMED_WHY_TAG: _encoded(why)})


def all_mappings(client: "LambdaClient", **only: Any) -> list[Mapping[str, Any]]:  # noqa: ANN401
    pages = client.get_paginator("list_event_source_mappings").paginate(**only)
    return [mapping for page in pages for mapping in page["EventSourceMappings"]]


def mappings_of(
    client: "LambdaClient", names: WorkflowNames, listed: list[Mapping[str, Any]] | None = None
) -> list[Mapping[str, Any]]:
    """Those of the workflow's own queues. One that somebody else has added is left alone.

    `listed` has every mapping of the account, if they are at hand.
    """
    if listed is None:
        found = all_mappings(client, FunctionName=names.base)
    else:
        found = [each for each in listed if each["FunctionArn"].endswith(f":{names.base}")]
    return [each for each in found if queue_of(each) in {names.queue, names.wake_up_queue}]


def queue_of(mapping: Mapping[str, Any]) -> str:
    return str(mapping.get("EventSourceArn", "")).rpartition(":")[2]


def _encoded(text: str) -> str:
    """A tag may hold little punctuation, so the rest is escaped as in a URL, with = for %."""

    def escape(found: re.Match[str]) -> str:
        escaped = quote(found[0], errors="replace").replace("~", "%7E")
        return escaped.replace("%", "=")

    return re.sub(r"[^\w .:/+@-]", escape, text)
