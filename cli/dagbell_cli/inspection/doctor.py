"""`dagbell doctor`: asks each deployed function to check its own access to Airflow."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import typer

from dagbell.config import WorkflowConfig
from dagbell.contract.answers import Check, DagParam, Timetable
from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import DOCTOR_EVENT
from dagbell.contract.settings import SETTINGS_VARIABLE
from dagbell.core.errors import ConfigError
from dagbell.reading.shaping import Shaping
from dagbell_cli.common.asking import Function, NoAnswerError
from dagbell_cli.common.deployment import NO_FUNCTION, Deployment
from dagbell_cli.common.failures import FAILURE, unless_denied
from dagbell_cli.common.options import AsJson, ConfigPath, Name, OptionalWorkflow
from dagbell_cli.common.output import say, show_json
from dagbell_cli.common.pauses import mappings_of, pause_of, queue_of
from dagbell_cli.inspection.existing_queue import ExistingQueue, queue_checks
from dagbell_cli.inspection.params import param_checks
from dagbell_cli.inspection.timetable import timetable_checks

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def doctor(
    workflow: OptionalWorkflow = None,
    *,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Check, from inside each function, that it could start a run. Starts none."""
    deployment = Deployment.chosen(config, name)
    chosen = [n for n in deployment.workflows(workflow) if n.existing_queue or not n.is_sensor]
    if not chosen:
        raise ConfigError(NO_FUNCTION)
    reports = {}
    for names in chosen:
        reports[names.workflow] = checks = [] if names.is_sensor else _examine(deployment, names)
        if names.existing_queue:
            checks += _examine_queue(deployment, names)
        if not as_json:
            _show(names.workflow, checks)
    healthy = all(check.result != "failed" for checks in reports.values() for check in checks)
    if as_json:
        workflows = [
            {"workflow": key, "checks": list(map(asdict, checks))}
            for key, checks in reports.items()
        ]
        show_json({"healthy": healthy, "workflows": workflows})
    if not healthy:
        raise typer.Exit(FAILURE)


def _examine(deployment: Deployment, names: WorkflowNames) -> list[Check]:
    try:
        checks = checks_in(Function(deployment, names).invoke(DOCTOR_EVENT))
    except NoAnswerError as error:
        return [Check("function", "failed", error.finding, error.fix)]
    return [*checks, _mapping(deployment, names)]


def checks_in(answer: Mapping[str, Any]) -> list[Check]:
    checks = [Check(**each) for each in answer["checks"]]
    if "params" in answer:
        checks += param_checks([DagParam(**each) for each in answer["params"]], answer["conf"])
    elif "conf" in answer:
        fix = "Run the command again, or compare them in Airflow."
        checks.append(Check("params", "warning", "The DAG's params could not be read.", fix))
    if "timetable" in answer:
        checks += timetable_checks(Timetable(**answer["timetable"]), Shaping(**answer["dating"]))
    return checks


def _mapping(deployment: Deployment, names: WorkflowNames) -> Check:
    resume = f"Run `dagbell resume {names.workflow}`"
    with unless_denied(f"{names.workflow} may be paused."):
        if pause := pause_of(deployment, names):
            return Check("mapping", "warning", f"It is {pause}", f"{resume} when that is over.")
    states = {queue_of(each): each["State"] for each in mappings_of(deployment.functions, names)}
    if names.queue not in states:
        fix = "Deploy the workflow again."
        return Check("mapping", "failed", f"Nothing polls {names.queue}.", fix)
    for state in set(states.values()) - {"Enabled"}:
        return Check("mapping", "failed", f"Polling is {state.lower()}.", f"{resume}.")
    return Check("mapping", "ok", f"Lambda polls {' and '.join(sorted(states))}.")


def _examine_queue(deployment: Deployment, names: WorkflowNames) -> list[Check]:
    def attributes_of(url: str | None) -> dict[Any, str]:
        if not url:
            return {}
        found = deployment.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])
        return found["Attributes"]

    if not (url := deployment.find_queue(names.queue)):
        finding = f"There is no queue {names.queue} in {deployment.session.region_name}."
        return [Check("queue", "failed", finding, "Check queue_arn, and your AWS profile.")]
    attributes = attributes_of(url)
    dead_letters = attributes_of(deployment.find_queue(names.dead_letter_queue))
    arn = attributes["QueueArn"]
    listed = deployment.functions.list_event_source_mappings(EventSourceArn=arn)
    pollers = {each["FunctionArn"].split(":")[6]: each for each in listed["EventSourceMappings"]}
    if deployment.config:
        workflow = deployment.config.workflows[names.workflow]
    else:
        workflow = _as_deployed(deployment, names, pollers.get(names.base, {}), dead_letters)
    dead_letter_arn = arn.removesuffix(names.queue) + names.dead_letter_queue
    queue = ExistingQueue(url, attributes, workflow, dead_letter_arn, dead_letters.get("Policy"))
    rivals = [
        Check(
            "readers",
            "failed",
            f"The function {function} polls the queue too, and what it takes starts no run.",
            f"Run `aws lambda update-event-source-mapping --region {queue.region} --no-enabled "
            f"--uuid {each['UUID']}`.",
        )
        for function, each in pollers.items()
        if function != names.base and each["State"] != "Disabled"
    ]
    return [*queue_checks(queue), *rivals]


def _as_deployed(
    deployment: Deployment,
    names: WorkflowNames,
    mapping: Mapping[str, Any],
    dead_letters: Mapping[str, str],
) -> WorkflowConfig:
    """Without a file, the settings that a queue is judged by come from what is deployed."""
    key = dead_letters.get("KmsMasterKeyId") or None
    if names.is_sensor:
        return WorkflowConfig(mode="sensor", kms_key=key)
    function = deployment.functions.get_function_configuration(FunctionName=names.base)
    settings = json.loads(function["Environment"]["Variables"][SETTINGS_VARIABLE])
    window = mapping.get("MaximumBatchingWindowInSeconds", 0)
    return WorkflowConfig(
        kms_key=key,
        timeout_seconds=function["Timeout"],
        retry_hours=settings["retry_hours"],
        pack=window > 0,
        pack_window_seconds=max(window, 1),
    )


def _show(workflow: str, checks: list[Check]) -> None:
    say(workflow)
    for check in checks:
        say(f"  {check.result:<8} {check.name:<12} {check.finding}", _COLOURS[check.result])
        for line in check.fix.splitlines():
            say(f"  {'':<21} {line}")
