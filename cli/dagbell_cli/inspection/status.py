"""`dagbell status`: what is waiting, what has failed, and which alarms are ringing."""

from dataclasses import asdict, dataclass

from dagbell.contract.names import WorkflowNames, outbox_alarm_prefix
from dagbell.sqs.queue import Depth, Queue
from dagbell_cli.common.deployment import Deployment
from dagbell_cli.common.options import AsJson, ConfigPath, Name, OptionalWorkflow
from dagbell_cli.common.output import say, show_json, show_table


@dataclass(frozen=True)
class WorkflowStatus:
    workflow: str
    ready: int
    in_flight: int
    dead_letters: int
    alarms: dict[str, str]  # Each ringing alarm, with what to do about it.


def status(
    workflow: OptionalWorkflow = None,
    *,
    config: ConfigPath = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Show each workflow's waiting messages, dead letters and alarms."""
    deployment = Deployment.chosen(config, name)
    chosen = deployment.workflows(only=workflow)
    ringing = _ringing_alarms(deployment)
    statuses = [_status_of(names, deployment, ringing) for names in chosen]
    outbox = _under(outbox_alarm_prefix(deployment.name), ringing)
    if as_json:
        workflows = [asdict(each) for each in statuses]
        show_json({"name": deployment.name, "workflows": workflows, "outbox_alarms": outbox})
        return
    show_table(
        ["Workflow", "Ready", "Deferred or in flight", "Dead letters", "Alarms"],
        [
            [
                each.workflow,
                each.ready,
                each.in_flight,
                each.dead_letters,
                ", ".join(each.alarms) or "none",
            ]
            for each in statuses
        ],
    )
    for each in statuses:
        if each.dead_letters and not each.alarms:
            say(f"\nTo see why messages failed, run `dagbell dlq list {each.workflow}`.")
        for kind, advice in each.alarms.items():
            say(f"\n{each.workflow}, {kind}: {advice}", "red")
    for kind, advice in outbox.items():
        say(f"\nThe outbox, {kind}: {advice}", "red")


def _under(prefix: str, ringing: dict[str, str]) -> dict[str, str]:
    return {
        name.removeprefix(prefix): text for name, text in ringing.items() if name.startswith(prefix)
    }


def _ringing_alarms(deployment: Deployment) -> dict[str, str]:
    pages = deployment.session.client("cloudwatch").get_paginator("describe_alarms")
    return {
        alarm["AlarmName"]: alarm.get("AlarmDescription", "")
        for page in pages.paginate(AlarmNamePrefix=f"{deployment.name}/")
        for alarm in page["MetricAlarms"]
        if alarm["StateValue"] == "ALARM"
    }


def _status_of(
    names: WorkflowNames, deployment: Deployment, ringing: dict[str, str]
) -> WorkflowStatus:
    depth = _depth(deployment, names.queue)
    return WorkflowStatus(
        workflow=names.workflow,
        ready=depth.ready,
        in_flight=depth.hidden,
        dead_letters=sum(_depth(deployment, queue).total for queue in names.dead_letter_queues),
        alarms=_under(names.alarm_prefix, ringing),
    )


def _depth(deployment: Deployment, queue: str) -> Depth:
    return Queue(deployment.sqs, deployment.queue_url(queue)).depth()
