"""Gathers what `dagbell status` shows. What the caller may not read is named, and left out."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from dagbell.airflow.auth import LOGIN_REFUSALS
from dagbell.config.room import MAX_WORKFLOWS_IN_A_STACK
from dagbell.contract.metrics import NAMESPACE, Metric, dimensions
from dagbell.contract.names import WorkflowNames, stack_alarm_prefix
from dagbell.contract.questions import Question
from dagbell.core.deferrals import Defer
from dagbell.core.errors import AWS_ERRORS, DagbellError
from dagbell_cli.common.asking import Function, Json, NoAnswerError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import explain
from dagbell_cli.common.pauses import Pause, all_mappings, mappings_of, pause_of
from dagbell_cli.common.windows import is_overdue, unfinished_windows
from dagbell_cli.inspection.expected import answers_about_deadlines
from dagbell_cli.inspection.waiting import Wait, waits_of

_WORKFLOWS_AT_ONCE = 10  # As many as a client keeps connections.
# Airflow locks an address out after five failed logins, and a stack's functions may share one. An
# Airflow that hangs takes seconds from each question. These two allow at most four of either.
_QUESTIONS_AT_ONCE = 3
_MAX_FAILURES = 2
_COSTLY_FAILURES = {*LOGIN_REFUSALS, Defer.UNREACHABLE}
_MAX_WINDOWS = 5000


@dataclass
class WorkflowStatus:
    workflow: str
    ready: int
    in_flight: int
    dead_letters: int
    alarms: dict[str, str]  # Each ringing alarm, with what to do about it.
    paused: Pause | None = None
    is_polled: bool | None = None
    oldest_seconds: int | None = None
    waiting: list[Wait] = field(default_factory=list)
    runs: Json | None = None  # The function's summary. Runs that ended are those of the last day.
    windows: Json | None = None  # How many are open, and how many of those are overdue.
    ignored: int | None = None  # In the last day.
    missing: list[str] = field(default_factory=list)  # The IDs that are past their deadline.
    unknown: dict[str, str] = field(default_factory=dict)  # What could not be read, and why.


class Survey:
    def __init__(self, deployment: Deployment, workflows: Sequence[WorkflowNames]) -> None:
        self._deployment = deployment
        self._workflows = workflows
        self._is_large = len(workflows) > MAX_WORKFLOWS_IN_A_STACK
        # Every client is made here, as threads must not make any.
        self._sqs, self._lambda = deployment.sqs, deployment.functions
        self._cloudwatch = deployment.session.client("cloudwatch")
        self._logs = deployment.session.client("logs")
        self._alarms = self._all_alarms()
        self._turns = threading.Semaphore(_QUESTIONS_AT_ONCE)
        self._failed: list[str] = []
        self._mappings: list[Mapping[str, Any]] | None = None

    def alarms_under(self, prefix: str) -> dict[str, str]:
        return {
            name.removeprefix(prefix): alarm.get("AlarmDescription", "")
            for name, alarm in self._alarms.items()
            if name.startswith(prefix) and alarm["StateValue"] == "ALARM"
        }

    def statuses(self) -> Iterator[WorkflowStatus]:
        """Lambda allows 15 listings a second, so a large deployment's mappings are listed once."""
        if self._is_large:
            with suppress(*AWS_ERRORS):  # Each workflow then tries, and reports the error.
                self._mappings = all_mappings(self._lambda)
        with ThreadPoolExecutor(_WORKFLOWS_AT_ONCE) as threads:
            yield from threads.map(self._status_of, self._workflows)

    def _status_of(self, names: WorkflowNames) -> WorkflowStatus:
        depth = self._deployment.queue(names.queue).depth()
        status = WorkflowStatus(
            workflow=names.workflow,
            ready=depth.ready,
            in_flight=depth.hidden,
            dead_letters=self._deployment.messages_in(*names.dead_letter_queues),
            alarms=self.alarms_under(names.alarm_prefix),
        )
        if not names.is_sensor:
            self._add_what_the_function_does(status, names)
        if depth.total:
            ages = [each.oldest_seconds for each in status.waiting]
            with _if_possible(status, "age"):
                ages += self._age_by_sqs(names)
            status.oldest_seconds = max(ages, default=None)
        return status

    def _add_what_the_function_does(self, status: WorkflowStatus, names: WorkflowNames) -> None:
        with _if_possible(status, "pause"):
            status.paused = pause_of(self._deployment, names)
        with _if_possible(status, "polling"):
            states = {each["State"] for each in mappings_of(self._lambda, names, self._mappings)}
            status.is_polled = bool(states) and not states & {"Disabled", "Disabling"}
        if status.ready or status.in_flight:
            with _if_possible(status, "reasons"):
                status.waiting = waits_of(self._logs, names)
        with _if_possible(status, "ignored events"):
            status.ignored = self._in_the_last_day(Metric.IGNORED, names)
        config = self._deployment.config
        if "late" in status.alarms or (config and config.workflows[names.workflow].expect):
            with _if_possible(status, "deadlines"):
                status.missing = self._missing(names)
        if names.mode == "trigger":
            with _if_possible(status, "runs"):
                status.runs = self._runs_by_the_watch(status, names) or self._runs(names)
            with _if_possible(status, "windows"):
                status.windows = self._windows(names) if self._deployment.gathers(names) else None

    def _missing(self, names: WorkflowNames) -> list[str]:
        answers = answers_about_deadlines(Function(self._deployment, names))
        ids = (each for answer in answers for each in answer["ids"])
        return list(dict.fromkeys(each["id"] for each in ids if each["state"] == "missing"))

    def _windows(self, names: WorkflowNames) -> Json:
        found = islice(unfinished_windows(Function(self._deployment, names)), _MAX_WINDOWS)
        overdue = [is_overdue(window) for window in found]
        is_complete = len(overdue) < _MAX_WINDOWS
        return {"open": len(overdue), "overdue": sum(overdue), "is_complete": is_complete}

    def _runs_by_the_watch(self, status: WorkflowStatus, names: WorkflowNames) -> Json | None:
        """Spares Airflow a login and seven questions for each workflow that is known to be well."""
        # These have no state until a watch has read the DAG and its runs.
        alarms = (self._alarms.get(names.alarm(kind), {}) for kind in ("dag-paused", "runs-stuck"))
        is_watched = all(each.get("StateValue") == "OK" for each in alarms)
        is_doubted = status.alarms or self.alarms_under(stack_alarm_prefix(names.name))
        if not (self._is_large and is_watched) or is_doubted:
            return None
        return {
            "succeeded": self._in_the_last_day(Metric.RUNS_SUCCEEDED, names),
            "failed": self._in_the_last_day(Metric.RUNS_FAILED, names),
            "is_dag_paused": False,
            "is_from_the_watch": True,
        }

    def _runs(self, names: WorkflowNames) -> Json:
        with self._turns:
            if len(self._failed) >= _MAX_FAILURES:
                raise DagbellError(
                    f"Airflow was not asked, as that failed for {' and '.join(self._failed[:2])}. "
                    f"Run `dagbell status {names.workflow}`."
                )
            try:
                return Function(self._deployment, names).ask(Question.SUMMARY)
            except NoAnswerError as error:
                if error.reason in _COSTLY_FAILURES:
                    self._failed.append(names.workflow)
                raise

    def _in_the_last_day(self, metric: Metric, names: WorkflowNames) -> int:
        of_workflow = dimensions(names.name, names.workflow)
        points = self._points(NAMESPACE, metric, of_workflow, minutes=24 * 60, step=60)
        return round(sum(each["Sum"] for each in points))

    def _age_by_sqs(self, names: WorkflowNames) -> list[int]:
        """The latest figure, if there is one. Only SQS knows of messages that nobody reads."""
        metric, of_queue = "ApproximateAgeOfOldestMessage", {"QueueName": names.queue}
        points = self._points("AWS/SQS", metric, of_queue, minutes=5, step=1)
        return [round(each["Maximum"]) for each in points[-1:] if each["Maximum"]]

    def _points(
        self, namespace: str, metric: str, of: dict[str, str], *, minutes: int, step: int
    ) -> list[Json]:
        end = datetime.now(UTC) + timedelta(seconds=1)
        points = self._cloudwatch.get_metric_statistics(
            Namespace=namespace,
            MetricName=metric,
            Dimensions=[{"Name": key, "Value": value} for key, value in of.items()],
            StartTime=end - timedelta(minutes=minutes),
            EndTime=end,
            Period=step * 60,
            Statistics=["Sum", "Maximum"],
        )["Datapoints"]
        return sorted(map(dict, points), key=lambda each: str(each["Timestamp"]))

    def _all_alarms(self) -> dict[str, Mapping[str, Any]]:
        pages = self._cloudwatch.get_paginator("describe_alarms").paginate(
            AlarmNamePrefix=f"{self._deployment.name}/", PaginationConfig={"PageSize": 100}
        )
        return {alarm["AlarmName"]: alarm for page in pages for alarm in page["MetricAlarms"]}


@contextmanager
def _if_possible(status: WorkflowStatus, what: str) -> Iterator[None]:
    try:
        yield
    except (DagbellError, *AWS_ERRORS) as error:
        status.unknown[what] = explain(error)
