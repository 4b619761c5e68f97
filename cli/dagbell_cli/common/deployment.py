"""Finds a deployment in AWS, from its file or from its name alone."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import boto3
from botocore.config import Config as ClientConfig

from dagbell.config import DEFAULT_PATH, Config, WorkflowConfig, load_config
from dagbell.config.explaining import misspelt
from dagbell.contract.names import MODE_TAG, NAME_TAG, QUEUE_TAG, WORKFLOW_TAG, Mode, WorkflowNames
from dagbell.core.errors import ConfigError, DagbellError
from dagbell.sqs.queue import Queue
from dagbell_cli.common.failures import unless_denied

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient
    from mypy_boto3_sqs import SQSClient

NO_FUNCTION = "A sensor workflow has no function to ask. Read its task's log instead."

_LOOK_UPS_AT_ONCE = 3  # More would only be throttled, at 30 calls a second about tags.
# boto3 must not retry. With a wrong password, each login brings Airflow closer to a lockout.
_PATIENT = ClientConfig(read_timeout=120, retries={"total_max_attempts": 1})


@dataclass(frozen=True)
class Deployment:
    name: str
    config: Config | None

    @classmethod
    def chosen(cls, path: Path | None, name: str | None) -> Self:
        if path and name:
            raise ConfigError("Give either --config or --name, not both.")
        if name:
            return cls(name, None)
        if not path and not DEFAULT_PATH.exists():
            raise ConfigError(
                f"There is no {DEFAULT_PATH} here. Give --config PATH or --name NAME, "
                "or run `dagbell init`."
            )
        config = load_config(path or DEFAULT_PATH)
        return cls(config.name, config)

    @cached_property
    def session(self) -> boto3.Session:
        # CDK reads AWS_REGION but boto3 does not, so pass it on to make both use one region.
        region = (self.config and self.config.region) or os.environ.get("AWS_REGION")
        session = boto3.Session(region_name=region)
        try:
            sts = session.client("sts")
        except ValueError as error:  # boto3 raises this for a malformed endpoint or region.
            raise ConfigError(f"{error}. Check AWS_ENDPOINT_URL and your region.") from None
        if self.config and self.config.account:
            actual = sts.get_caller_identity()["Account"]
            if actual != self.config.account:
                raise ConfigError(
                    f"account is {self.config.account}, but your credentials are for {actual}. "
                    "Switch to a profile for that account."
                )
        return session

    @cached_property
    def sqs(self) -> "SQSClient":
        return self.session.client("sqs")

    @cached_property
    def functions(self) -> "LambdaClient":
        return self.session.client("lambda", config=_PATIENT)

    def require_known(self, workflow: str) -> None:
        """Refuse a workflow that the configuration file lacks. Without a file, any key passes."""
        if self.config and workflow not in self.config.workflows:
            known = list(self.config.workflows)
            close = misspelt(workflow, known)
            hint = f"Did you mean {close}?" if close else f"Use one of: {', '.join(known)}."
            raise ConfigError(f"{self.name} has no workflow {workflow}. {hint}")

    def settings_of(self, workflow: str) -> WorkflowConfig:
        """Without a configuration file, these are the defaults."""
        self.require_known(workflow)
        return self.config.workflows[workflow] if self.config else WorkflowConfig()

    def workflows(self, only: str | None = None) -> list[WorkflowNames]:
        if only:
            return [self.workflow(only)]
        if self.config:
            return [self.config.names_of(key) for key in self.config.workflows]
        pages = self.sqs.get_paginator("list_queues").paginate(
            QueueNamePrefix=f"{self.name}-", PaginationConfig={"PageSize": 1000}
        )
        urls = [url for page in pages for url in page.get("QueueUrls", [])]
        with ThreadPoolExecutor(_LOOK_UPS_AT_ONCE) as threads:
            tags = threads.map(self.tags_at, urls)
            keys = {each[WORKFLOW_TAG] for each in tags if each.get(NAME_TAG) == self.name}
            if found := list(filter(None, threads.map(self._look_up, sorted(keys)))):
                return found
        self.find_queue(self.name)  # If a denial hid the queues, this raises it.
        raise self.not_deployed(self.name)

    def triggers(self, only: str | None) -> list[WorkflowNames]:
        """The workflows that have a function."""
        if found := [names for names in self.workflows(only) if not names.is_sensor]:
            return found
        raise ConfigError(NO_FUNCTION)

    def workflow(self, key: str) -> WorkflowNames:
        """Look up one workflow's names. A producer's permissions are enough to find its queue."""
        self.require_known(key)
        if self.config:
            return self.config.names_of(key)
        if names := self._look_up(key):
            return names
        self.find_queue(f"{self.name}-{key}")  # If a denial hid the queue, this raises it.
        raise self.not_deployed(f"The queue {self.name}-{key}")

    def _look_up(self, key: str) -> WorkflowNames | None:
        """Every workflow has a dead-letter queue, whose tags say the rest."""
        kinds = (WorkflowNames(self.name, key, fifo) for fifo in (False, True))
        found = {
            url: names
            for names in kinds
            if (url := self._visible(names.dead_letter_queue) or self._visible(names.queue))
        }
        if not found:
            return None
        # After a change of `fifo` the old queues are still there, and nothing reads them.
        url = max(found, key=self._created_at) if len(found) > 1 else next(iter(found))
        names, tags = found[url], {}
        with unless_denied(f"The mode of {key} and any queue_arn are not known."):
            tags = self.tags_at(url)
        if (tags.get(NAME_TAG, self.name), tags.get(WORKFLOW_TAG, key)) != (self.name, key):
            return None
        has_third_queue = names.fifo and bool(self._visible(names.source_dead_letter_queue))
        return replace(
            names,
            mode=cast("Mode", tags.get(MODE_TAG, "trigger")),
            has_source_dead_letter_queue=has_third_queue,
            existing_queue=tags.get(QUEUE_TAG),
        )

    def _visible(self, queue: str) -> str | None:
        with unless_denied():  # A producer may see only the main queue.
            return self.find_queue(queue)
        return None

    def tags_at(self, url: str) -> dict[str, str]:
        return self.sqs.list_queue_tags(QueueUrl=url).get("Tags", {})

    def _created_at(self, url: str) -> float:
        found = self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["CreatedTimestamp"])
        return float(found["Attributes"]["CreatedTimestamp"])

    def find_queue(self, queue: str) -> str | None:
        try:
            return self.sqs.get_queue_url(QueueName=queue)["QueueUrl"]
        except self.sqs.exceptions.QueueDoesNotExist:
            return None

    def gathers(self, names: WorkflowNames) -> bool:
        return bool(self.find_queue(names.wake_up_queue))

    def queue_url(self, queue: str) -> str:
        if url := self.find_queue(queue):
            return url
        raise self.not_deployed(f"The queue {queue}")

    def queue(self, name: str) -> Queue:
        return Queue(self.sqs, self.queue_url(name))

    def messages_in(self, *queues: str) -> int:
        return sum(self.queue(each).depth().total for each in queues)

    def not_deployed(self, what: str) -> DagbellError:
        return DagbellError(
            f"{what} was not found in {self.session.region_name}. "
            "Check your AWS profile and region, or run `cdk deploy`."
        )
