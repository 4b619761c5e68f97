"""Finds a deployment in AWS, from its file or from its name alone."""

import difflib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import boto3

from dagbell.config import DEFAULT_PATH, Config, load_config
from dagbell.contract.names import MODE_TAG, NAME_TAG, WORKFLOW_TAG, WorkflowNames
from dagbell.core.errors import ConfigError, DagbellError

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient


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

    def require_known(self, workflow: str) -> None:
        """Refuse a workflow that the configuration file lacks. Without a file, any key passes."""
        if self.config and workflow not in self.config.workflows:
            known = list(self.config.workflows)
            close = difflib.get_close_matches(workflow, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
            raise ConfigError(f"{self.name} has no workflow {workflow}. {hint}")

    def workflows(self, only: str | None = None) -> list[WorkflowNames]:
        if only:
            return [self.workflow(only)]
        if self.config:
            return [self.config.names_of(key) for key in self.config.workflows]
        found = set()
        pages = self.sqs.get_paginator("list_queues").paginate(
            QueueNamePrefix=f"{self.name}-", PaginationConfig={"PageSize": 1000}
        )
        for url in (url for page in pages for url in page.get("QueueUrls", [])):
            tags = self.sqs.list_queue_tags(QueueUrl=url).get("Tags", {})
            names = WorkflowNames(
                self.name,
                tags.get(WORKFLOW_TAG, ""),
                url.endswith(".fifo"),
                tags.get(MODE_TAG) == "sensor",
            )
            if tags.get(NAME_TAG) == self.name and url.endswith(f"/{names.queue}"):
                found.add(names)
        if not found:
            raise self.not_deployed(self.name)
        return sorted(found, key=lambda names: names.queue)

    def triggers(self, only: str | None) -> list[WorkflowNames]:
        """The workflows that have a function."""
        if found := [names for names in self.workflows(only) if not names.is_sensor]:
            return found
        raise ConfigError("A sensor workflow has no function to ask. Read its task's log instead.")

    def workflow(self, key: str) -> WorkflowNames:
        """Look up one workflow's names. This needs only a producer's permissions."""
        self.require_known(key)
        if self.config:
            return self.config.names_of(key)
        for fifo in (False, True):
            names = WorkflowNames(self.name, key, fifo)
            if self.find_queue(names.queue):
                return names
        raise self.not_deployed(f"The queue {self.name}-{key}")

    def find_queue(self, queue: str) -> str | None:
        try:
            return self.sqs.get_queue_url(QueueName=queue)["QueueUrl"]
        except self.sqs.exceptions.QueueDoesNotExist:
            return None

    def queue_url(self, queue: str) -> str:
        if url := self.find_queue(queue):
            return url
        raise self.not_deployed(f"The queue {queue}")

    def not_deployed(self, what: str) -> DagbellError:
        return DagbellError(
            f"{what} was not found in {self.session.region_name}. "
            "Check your AWS profile and region, or run `cdk deploy`."
        )
