"""Asks a workflow's function, which has the login and the network path to Airflow."""

import json
import time
from collections.abc import Mapping
from typing import Any, Self

from botocore.exceptions import ClientError

from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import LOOKING, LOOKING_ALIAS, QUESTION_KEY, Question, event_for
from dagbell.core.errors import ConfigError, DagbellError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import is_denial

Json = dict[str, Any]

_PAUSES_WHEN_THROTTLED = (0.5, 2)


class NoAnswerError(DagbellError):
    """`reason` is a deferral's code if Airflow was the trouble."""

    def __init__(self, finding: str, fix: str = "", reason: str | None = None) -> None:
        super().__init__(f"{finding} {fix}".strip())
        self.finding = finding
        self.fix = fix
        self.reason = reason


class Function:
    def __init__(self, deployment: Deployment, names: WorkflowNames) -> None:
        self._client = deployment.functions
        self.names = names
        self._may_only_look = False

    @classmethod
    def starting_runs(cls, deployment: Deployment, workflow: str) -> Self:
        """Refuses a workflow that has no runs to ask about."""
        names = deployment.workflow(workflow)
        if names.mode != "trigger":
            raise ConfigError(
                f'{workflow} has mode = "{names.mode}", so dagbell starts no runs for it. '
                "Look at the sensor's DAG in Airflow."
            )
        return cls(deployment, names)

    def ask(self, question: Question, **about: object) -> Json:
        reply = self.invoke(event_for(question, **about))
        if error := reply.get("error"):
            raise NoAnswerError(error["text"], reason=error["reason"])
        if "answer" not in reply:
            finding = f"The function {self.names.base} is older than this command."
            raise NoAnswerError(finding, "Run `cdk deploy`.")
        return dict(reply["answer"])

    def invoke(self, event: Mapping[str, object]) -> Json:
        """The alias comes second, as older stacks lack it and older policies do not name it."""
        is_looking = event[QUESTION_KEY] in LOOKING
        if not (is_looking and self._may_only_look):
            try:
                return self._invoke(self.names.base, event)
            except ClientError as error:
                if not (is_looking and is_denial(error)):
                    raise
                self._may_only_look = True
        return self._invoke(f"{self.names.base}:{LOOKING_ALIAS}", event)

    def _invoke(self, name: str, event: Mapping[str, object]) -> Json:
        errors = self._client.exceptions
        for pause in (0, *_PAUSES_WHEN_THROTTLED):
            time.sleep(pause)
            try:
                response = self._client.invoke(FunctionName=name, Payload=json.dumps(event))
            except errors.TooManyRequestsException:
                continue
            except errors.ResourceNotFoundException:
                finding = f"There is no function {name} in {self._client.meta.region_name}."
                fix = "Check your AWS profile, or run `cdk deploy`."
                raise NoAnswerError(finding, fix) from None
            if "FunctionError" in response:
                finding = "The function crashed or timed out."
                raise NoAnswerError(finding, f"Read {self.names.log_group}.")
            return dict(json.load(response["Payload"]))
        raise NoAnswerError(
            f"Lambda is throttling {name}, which holds up its messages too.",
            "Remove any reserved concurrency from it, or raise the account's concurrency quota.",
        )
