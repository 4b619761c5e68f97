"""`dagbell doctor`: asks each deployed function to check its own access to Airflow."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer
from botocore.config import Config

from dagbell.contract.names import WorkflowNames
from dagbell.contract.questions import DOCTOR_EVENT, Check
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.failures import FAILURE
from dagbell_cli.common.options import AsJson, ConfigPath, Name, OptionalWorkflow
from dagbell_cli.common.output import say, show_json

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
# Never retry. With a wrong password, each failed login brings Airflow closer to a lockout.
_PATIENT = Config(read_timeout=120, retries={"total_max_attempts": 1})


def doctor(
    workflow: OptionalWorkflow = None,
    *,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Check, from inside each function, that it could start a run. Starts none."""
    deployment = Deployment.chosen(config, name)
    chosen = deployment.triggers(only=workflow)
    client = deployment.session.client("lambda", config=_PATIENT)
    reports = {}
    for names in chosen:
        reports[names.workflow] = checks = _examine(client, names)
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


def _examine(client: "LambdaClient", names: WorkflowNames) -> list[Check]:
    try:
        response = client.invoke(FunctionName=names.base, Payload=json.dumps(DOCTOR_EVENT))
    except client.exceptions.ResourceNotFoundException:
        finding = f"There is no function {names.base} in {client.meta.region_name}."
        return [
            Check("function", "failed", finding, "Check your AWS profile, or run `cdk deploy`.")
        ]
    if "FunctionError" in response:
        checks = [
            Check("function", "failed", "It crashed or timed out.", f"Read {names.log_group}.")
        ]
    else:
        checks = [Check(**each) for each in json.load(response["Payload"])["checks"]]
    return [*checks, _mapping(client, names)]


def _mapping(client: "LambdaClient", names: WorkflowNames) -> Check:
    for mapping in client.list_event_source_mappings(FunctionName=names.base)[
        "EventSourceMappings"
    ]:
        if mapping["EventSourceArn"].endswith(f":{names.queue}"):
            if mapping["State"] == "Enabled":
                return Check("mapping", "ok", f"Lambda polls {names.queue}.")
            fix = (
                f"Run `aws lambda update-event-source-mapping --enabled --uuid {mapping['UUID']}`."
            )
            return Check("mapping", "failed", f"Polling is {mapping['State'].lower()}.", fix)
    return Check("mapping", "failed", f"Nothing polls {names.queue}.", "Deploy the workflow again.")


def _show(workflow: str, checks: list[Check]) -> None:
    say(workflow)
    for check in checks:
        say(f"  {check.result:<8} {check.name:<12} {check.finding}", _COLOURS[check.result])
        if check.fix:
            say(f"  {'':<21} {check.fix}")
