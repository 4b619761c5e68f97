"""One workflow: its queues, its function, its roles, its alarms and its dashboard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from aws_cdk import CfnOutput
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.config import WorkflowConfig, parse_config
from dagbell.config.values import is_deferred
from dagbell.contract.names import Mode, WorkflowNames
from dagbell.contract.queue_policy import READER_SID
from dagbell.core.errors import ConfigError
from dagbell_cdk.common.access import Guard, add_producer_role, let_send
from dagbell_cdk.common.house_rules import set_boundary
from dagbell_cdk.common.own_stack import FurtherStack, main_stack_of
from dagbell_cdk.monitoring.alarms import add_alarms
from dagbell_cdk.monitoring.dashboards import Monitored, add_workflow_view
from dagbell_cdk.monitoring.nested_stack import add_tags
from dagbell_cdk.monitoring.schedule import add_schedule
from dagbell_cdk.monitoring.signals import Signals
from dagbell_cdk.workflow.options import (
    AirflowOptions,
    ExpectOptions,
    GatherOptions,
    LogsOptions,
    NetworkOptions,
    Roles,
    SourceOptions,
    as_settings,
    with_key_of_secret,
    with_subnets,
)
from dagbell_cdk.workflow.queues import Queues, add_queues
from dagbell_cdk.workflow.reader import add_arrivals_reader_role, add_reader_role
from dagbell_cdk.workflow.sources import add_sources, let_look_at_sources
from dagbell_cdk.workflow.tables import add_arrivals_table
from dagbell_cdk.workflow.trigger import add_trigger


@dataclass(frozen=True)
class WorkflowInternals:
    """What the gateway, the relay and the overview need to know of a workflow. It is private."""

    names: WorkflowNames
    config: WorkflowConfig
    queues: Queues
    dead_letter_guards: Sequence[Guard]
    monitored: Monitored

    @property
    def is_in_further_stack(self) -> bool:
        return isinstance(self.queues.dead_letters.stack, FurtherStack)

    @property
    def queue_arn(self) -> str:
        return self._arn(self.queues.main, self.names.queue)

    @property
    def dead_letter_arns(self) -> list[str]:
        return list(map(self._arn, self.queues.all_dead_letters, self.names.dead_letter_queues))

    def _arn(self, queue: sqs.IQueue, name: str) -> str:
        if self.is_in_further_stack:
            return main_stack_of(self.queues.dead_letters).format_arn(service="sqs", resource=name)
        return queue.queue_arn

    @property
    def queue_to_resolve(self) -> dict[str, str]:
        """The queue's name as a setting, if only CloudFormation knows it."""
        return {"queue": self.names.queue} if is_deferred(self.names.queue) else {}


class Workflow(Construct):
    """A queue named `<name>-<key>` that starts runs of one DAG, or that one sensor reads.

    The options are the keys of a workflow in dagbell.toml, with the same checks. One that is left
    out has the default that it has there. Text can be another construct's attribute.

    :param key: The construct's ID, and the workflow's name in commands.
    :param name: The deployment's name, which starts the name of every resource.
    :param alarm_topic: Where alarms go. Without it, they tell nobody.
    :param alarm_topic_kms_key: The key that encrypts the topic, which `expect` needs to send to it.
    :param admin_roles: Roles that may read and administer the queues directly.
    :param network: The VPC from which the function reaches a private Airflow.
    :param permissions_boundary: A managed policy, or its name or ARN, that bounds every role.
    :param logs: How long the function's log is kept, and its key.
    :param dashboard: Whether the workflow gets a dashboard of its own.
    :param mode: "trigger" starts runs. "sensor" makes a queue for a sensor, and no function.
        "arrivals" notes each record ID in a table, for sensors that wait for one record.
    :param dag_id: The DAG to start.
    :param airflow: Where Airflow is, and how to sign in to it.
    :param readers: Roles that may assume the reader role of a sensor or arrivals workflow.
    :param producers: Account IDs and roles that may send to the queue.
    :param sources: Buckets, topics and event patterns that feed the queue.
    :param operators: Roles that may repair this workflow's dead letters through a `Gateway`.
    :param id_path: A JMESPath expression that finds the record IDs in a payload.
    :param event_id_path: A JMESPath expression that finds the event's ID.
    :param match: A JMESPath condition. Events that do not meet it are deleted.
    :param id_pattern: A regular expression that replaces the default ID rule.
    :param screen: Whether to refuse IDs that look like personal data, or which kinds of it.
    :param queue_arn: An existing queue to read. Its settings and policy are left alone.
    :param fifo: Whether runs are created in the order of each message group.
    :param kms_key: A customer managed key for the queues.
    :param previous_kms_key: The key before a change, so that waiting messages can still be read.
    :param tags: Tags for the workflow's resources.
    :param id_format: Names the pieces of a record ID, as in "s3://b/dt={day:%Y-%m-%d}/_SUCCESS".
    :param if_other_format: What becomes of a record ID that does not fit `id_format`.
    :param conf: More keys for each run's conf. Text is a template, which can name pieces.
    :param timezone: The zone of every time without an offset, by its IANA name.
    :param logical_date: A template that gives each run's date.
    :param data_interval: The length of the data interval that starts at that date, such as "1d".
    :param if_date_taken: What becomes of an event whose date already has a run.
    :param pack: Whether many events share each run.
    :param pack_window_seconds: How long Lambda gathers messages for a pack.
    :param gather: Collects the events of each key in a window, which becomes one run.
    :param max_queued_runs: Messages wait in SQS while Airflow has this many runs queued.
    :param max_ids_per_run: An event with more record IDs than this becomes several runs.
    :param max_concurrency: How many functions call Airflow at once.
    :param timeout_seconds: The function's timeout.
    :param visibility_timeout_seconds: How long a crashed function's messages stay hidden.
    :param retry_hours: How long a message waits for Airflow before it becomes a dead letter.
    :param alarm_after_minutes: How long a message waits before an alarm rings.
    :param watch_minutes: How often the function asks Airflow about its runs. 0 turns that off.
    :param alarm_on_failed_runs: Whether a failed run rings an alarm.
    :param failed_runs_percent: It rings only above this share of the last day's runs.
    :param alarm_on_run_minutes: An alarm rings if a run goes on for this long. 0 turns that off.
    :param max_events_per_hour: An alarm rings if more are sent.
    :param expect_every_minutes: An alarm rings if no event has come for this long.
    :param expect: The IDs that must come, and by when. An alarm rings if one is missing.
    """

    queue: sqs.IQueue
    dead_letter_queue: sqs.Queue
    function: lambda_.Function | None  # None in sensor mode.
    reader_role: iam.Role | None  # None in trigger mode.
    producer_role: iam.Role | None
    alarms: Sequence[cloudwatch.Alarm]

    def __init__(  # noqa: PLR0913 (flat options are the CDK's convention)
        self,
        scope: Construct,
        key: str,
        *,
        name: str,
        alarm_topic: sns.ITopic | None = None,
        alarm_topic_kms_key: str | kms.IKey | None = None,
        admin_roles: Roles = (),
        network: NetworkOptions | ec2.IVpc | None = None,
        permissions_boundary: str | iam.IManagedPolicy | None = None,
        logs: LogsOptions | None = None,
        dashboard: bool = True,
        mode: Mode | None = None,
        dag_id: str | None = None,
        airflow: AirflowOptions | None = None,
        readers: Roles | None = None,
        producers: Roles | None = None,
        sources: Sequence[SourceOptions] | None = None,
        operators: Roles | None = None,
        id_path: str | None = None,
        event_id_path: str | None = None,
        match: str | None = None,
        id_pattern: str | None = None,
        screen: bool | Sequence[str] | None = None,
        queue_arn: str | sqs.IQueue | None = None,
        fifo: bool | None = None,
        kms_key: str | kms.IKey | None = None,
        previous_kms_key: str | kms.IKey | None = None,
        tags: Mapping[str, str] | None = None,
        id_format: str | None = None,
        if_other_format: Literal["reject", "ignore"] | None = None,
        conf: Mapping[str, Any] | None = None,
        timezone: str | None = None,
        logical_date: str | None = None,
        data_interval: str | None = None,
        if_date_taken: Literal["reject", "skip", "rerun"] | None = None,
        pack: bool | None = None,
        pack_window_seconds: int | None = None,
        gather: GatherOptions | None = None,
        max_queued_runs: int | None = None,
        max_ids_per_run: int | None = None,
        max_concurrency: int | None = None,
        timeout_seconds: int | None = None,
        visibility_timeout_seconds: int | None = None,
        retry_hours: float | None = None,
        alarm_after_minutes: int | None = None,
        watch_minutes: int | None = None,
        alarm_on_failed_runs: bool | None = None,
        failed_runs_percent: float | None = None,
        alarm_on_run_minutes: int | None = None,
        max_events_per_hour: int | None = None,
        expect_every_minutes: int | None = None,
        expect: ExpectOptions | None = None,
    ) -> None:
        super().__init__(scope, key)
        airflow = airflow and with_key_of_secret(airflow)
        # A queue made in CDK knows its own kind and key.
        fifo = fifo or getattr(queue_arn, "fifo", fifo)
        kms_key = kms_key or getattr(queue_arn, "encryption_master_key", None)
        arguments = locals()  # The schema names the options, so that they are not listed again.
        given = {k: v for k in WorkflowConfig.model_fields if (v := arguments.get(k)) is not None}
        tables = {
            "name": name,
            "admin_roles": list(admin_roles),
            "network": network and with_subnets(network),
            "permissions_boundary": permissions_boundary,
            "logs": logs or {},
            "alarms": {"kms_key": alarm_topic_kms_key or getattr(alarm_topic, "master_key", None)},
            "workflows": {key: given},
        }
        config = parse_config(as_settings(tables))
        workflow, names = config.workflows[key], config.names_of(key)
        add_tags(self, names, workflow)

        queues = add_queues(self, names, workflow)
        if workflow.queue_arn:  # CDK can take the name even from an ARN that is not known yet.
            names = replace(names, existing_queue=queues.main.queue_name)
        self.queue, self.dead_letter_queue = queues.main, queues.dead_letters
        self.function = self.reader_role = None
        if names.is_sensor:
            self.reader_role = role = add_reader_role(self, workflow, queues)
        else:
            arrivals = add_arrivals_table(self) if workflow.mode == "arrivals" else None
            self.function, role = add_trigger(
                self, names, config, queues, arrivals=arrivals, alarm_topic=alarm_topic
            )
            if arrivals:
                self.reader_role = add_arrivals_reader_role(self, workflow, arrivals)
            CfnOutput(self, "TriggerRoleArn", value=role.role_arn)
        if queues.own_main:
            Guard(queues.own_main, config.admin_roles).admit_reader(role.role_arn)
        else:
            # `dagbell doctor` takes the role from here, for the Deny that an existing queue needs.
            let_send(queues.dead_letters, [iam.ArnPrincipal(role.role_arn)], sid=READER_SID)
        guards = [Guard(queue, config.admin_roles) for queue in queues.all_dead_letters]
        self.producer_role = add_producer_role(self, queues.main, workflow.producers)
        for each in (self.reader_role, self.producer_role):
            set_boundary(each, config.permissions_boundary)

        signals = Signals(names, workflow, add_sources(self, names, config, queues))
        if self.function and workflow.sources:
            let_look_at_sources(self, role, names, workflow)
        alarms = add_alarms(self, signals, alarm_topic)
        self.alarms = list(alarms.values())
        if self.function and workflow.has_watch:
            add_schedule(self.function, names, workflow)
        self._internals = WorkflowInternals(
            names, workflow, queues, guards, Monitored(signals, alarms)
        )
        if dashboard:
            add_workflow_view(self, self._internals.monitored)

        CfnOutput(self, "QueueUrl", value=self.queue.queue_url)
        if self.producer_role:
            CfnOutput(self, "ProducerRoleArn", value=self.producer_role.role_arn)


def shared_name(internals: Sequence[WorkflowInternals]) -> str:
    names = {each.names.name for each in internals}
    if len(names) != 1:
        raise ConfigError("workflows: give at least one, and all of the same name.")
    return names.pop()


def internals_of(workflow: Workflow) -> WorkflowInternals:
    return workflow._internals  # noqa: SLF001
