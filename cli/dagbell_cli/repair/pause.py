"""`dagbell pause` and `resume`: hold a workflow's messages in its queue, and let them go.

Disabling the mappings leaves the messages unread, at no cost. A deployment may enable them again,
so the pause is also recorded where the function looks before it starts a run.
"""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dagbell.contract.names import WorkflowNames
from dagbell.core.errors import ConfigError, DagbellError
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import ConfigPath, DryRun, Name, Yes
from dagbell_cli.common.output import confirm, say
from dagbell_cli.common.pauses import (
    Pause,
    checked_reason,
    mappings_of,
    pause_of,
    record_pause,
    record_resumption,
)
from dagbell_cli.common.times import written

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient

Workflow = Annotated[str | None, typer.Argument(help="The workflow's key.", show_default=False)]
Every = Annotated[bool, typer.Option("--all", help="Every workflow that has a function.")]

_SECONDS_OF_PATIENCE = 180
_SECONDS_BETWEEN_LOOKS = 2


def pause(
    workflow: Workflow = None,
    *,
    every: Every = False,
    why: Annotated[str, typer.Option(help="The reason, which `status` shows.")] = "",
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Hold messages in their queue until `resume`. A deployment does not resume."""
    deployment = Deployment.chosen(config, name)
    chosen = _chosen(deployment, workflow, every=every)
    caller = deployment.session.client("sts").get_caller_identity()["Arn"]
    wanted = Pause(written(time.time()), caller.split(":", 5)[5], checked_reason(why))
    earlier = {names: pause_of(deployment, names) for names in chosen}
    for names, found in earlier.items():
        say(
            f"{names.workflow} is already {found}" if found else f"{names.workflow} will be paused."
        )
    if dry_run:
        return
    confirm("Pause?", yes=yes)
    for names, found in earlier.items():
        if why or not found:
            record_pause(deployment, names, wanted)
    _set_polling(deployment, chosen, is_enabled=False)
    say(
        "Paused. A batch that was under way still finishes, and so do the runs in Airflow.\n"
        "SQS deletes a message at the end of its queue's retention (14 days in dagbell's queues), "
        f"so run `dagbell resume {workflow or '--all'}` before then. Alarms ring while any wait."
    )


def resume(
    workflow: Workflow = None,
    *,
    every: Every = False,
    why: Annotated[str, typer.Option(help="The reason, which is kept in a tag.")] = "",
    config: ConfigPath = None,
    name: Name = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Let a paused workflow's messages go."""
    deployment = Deployment.chosen(config, name)
    chosen = _chosen(deployment, workflow, every=every)
    why = checked_reason(why)
    for names in chosen:
        found = pause_of(deployment, names)
        say(f"{names.workflow} is {found or 'not paused. If its polling is off, it will start.'}")
    if dry_run:
        return
    confirm("Resume?", yes=yes)
    for names in chosen:
        record_resumption(deployment, names, why)
    _set_polling(deployment, chosen, is_enabled=True)
    say("Resumed.")


def _chosen(deployment: Deployment, workflow: str | None, *, every: bool) -> list[WorkflowNames]:
    if bool(workflow) == every:
        raise ConfigError("Give either a workflow or --all.")
    if found := [names for names in deployment.workflows(workflow) if not names.is_sensor]:
        return found
    raise ConfigError("A sensor reads its queue itself. Pause or unpause its DAG in Airflow.")


def _set_polling(
    deployment: Deployment, workflows: Sequence[WorkflowNames], *, is_enabled: bool
) -> None:
    """Returns once Lambda has made the change, which takes it some seconds."""
    client = deployment.session.client("lambda")
    ends_at = time.monotonic() + _SECONDS_OF_PATIENCE
    while workflows := [n for n in workflows if not _is_settled(client, n, is_enabled=is_enabled)]:
        if time.monotonic() >= ends_at:
            keys = ", ".join(names.workflow for names in workflows)
            raise DagbellError(f"Lambda is still changing the polling of {keys}. Try again.")
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _is_settled(client: "LambdaClient", names: WorkflowNames, *, is_enabled: bool) -> bool:
    """Whether every mapping is as wanted. Asks for the change of those that are not."""
    wanted, opposite = ("Enabled", "Disabled") if is_enabled else ("Disabled", "Enabled")
    mappings = mappings_of(client, names)
    if not mappings:
        raise DagbellError(f"Nothing polls {names.queue}. Deploy the workflow again.")
    states = []
    for mapping in mappings:
        state = mapping["State"]
        if state == opposite:
            try:
                changed = client.update_event_source_mapping(
                    UUID=mapping["UUID"], Enabled=is_enabled
                )
            except client.exceptions.ResourceInUseException:  # A deployment is changing it.
                return False
            state = changed["State"]
        states.append(state)
    return all(state == wanted for state in states)
