"""One workflow: its queues, its function, its roles, its alarms and its dashboard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from aws_cdk import CfnOutput, Tags
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.config import WorkflowConfig, parse_config
from dagbell.contract.names import MODE_TAG, NAME_TAG, WORKFLOW_TAG, WorkflowNames
from dagbell_cdk.common.access import Guard, add_producer_role
from dagbell_cdk.monitoring.alarms import add_alarms
from dagbell_cdk.monitoring.dashboards import Monitored, add_workflow_view
from dagbell_cdk.monitoring.signals import Signals
from dagbell_cdk.workflow.options import (
    AirflowOptions,
    NetworkOptions,
    Roles,
    SourceOptions,
    as_settings,
    with_key_of_secret,
    with_subnets,
)
from dagbell_cdk.workflow.queues import Queues, add_queues
from dagbell_cdk.workflow.reader import add_reader_role
from dagbell_cdk.workflow.sources import add_sources
from dagbell_cdk.workflow.trigger import add_trigger


@dataclass(frozen=True)
class WorkflowInternals:
    """What the gateway, the relay and the overview need to know of a workflow. It is private."""

    names: WorkflowNames
    config: WorkflowConfig
    queues: Queues
    dead_letter_guards: Sequence[Guard]
    monitored: Monitored


class Workflow(Construct):
    """A queue named `<name>-<key>` that starts runs of one DAG, or that one sensor reads.

    The options are the keys of a workflow in dagbell.toml, with the same checks. One that is left
    out has the default that it has there. Text can be another construct's attribute.

    :param key: The construct's ID, and the workflow's name in commands.
    :param name: The deployment's name, which starts the name of every resource.
    :param alarm_topic: Where alarms go. Without it, they tell nobody.
    :param admin_roles: Roles that may read and administer the queues directly.
    :param network: The VPC from which the function reaches a private Airflow.
    :param mode: "trigger" starts runs. "sensor" makes a queue for a sensor, and no function.
    :param dag_id: The DAG to start.
    :param airflow: Where Airflow is, and how to sign in to it.
    :param readers: Roles that may assume a sensor workflow's reader role.
    :param producers: Account IDs and roles that may send to the queue.
    :param sources: Buckets, topics and event patterns that feed the queue.
    :param operators: Roles that may repair this workflow's dead letters through a `Gateway`.
    :param id_path: A JMESPath expression that finds the record IDs in a payload.
    :param event_id_path: A JMESPath expression that finds the event's ID.
    :param match: A JMESPath condition. Events that do not meet it are deleted.
    :param id_pattern: A regular expression that replaces the default ID rule.
    :param screen: Whether to refuse IDs that look like personal data, or which kinds of it.
    :param fifo: Whether runs are created in the order of each message group.
    :param kms_key: A customer managed key for the queues.
    :param pack: Whether many events share each run.
    :param pack_window_seconds: How long Lambda gathers messages for a pack.
    :param max_queued_runs: Messages wait in SQS while Airflow has this many runs queued.
    :param max_ids_per_run: An event with more record IDs than this becomes several runs.
    :param max_concurrency: How many functions call Airflow at once.
    :param timeout_seconds: The function's timeout.
    :param visibility_timeout_seconds: How long a crashed function's messages stay hidden.
    :param retry_hours: How long a message waits for Airflow before it becomes a dead letter.
    :param alarm_after_minutes: How long a message waits before an alarm rings.
    """

    queue: sqs.Queue
    dead_letter_queue: sqs.Queue
    function: lambda_.Function | None  # None in sensor mode, which has a reader role instead.
    reader_role: iam.Role | None
    producer_role: iam.Role | None
    alarms: Sequence[cloudwatch.Alarm]

    def __init__(  # noqa: PLR0913 (flat options are the CDK's convention)
        self,
        scope: Construct,
        key: str,
        *,
        name: str,
        alarm_topic: sns.ITopic | None = None,
        admin_roles: Roles = (),
        network: NetworkOptions | ec2.IVpc | None = None,
        mode: Literal["trigger", "sensor"] | None = None,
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
        fifo: bool | None = None,
        kms_key: str | kms.IKey | None = None,
        pack: bool | None = None,
        pack_window_seconds: int | None = None,
        max_queued_runs: int | None = None,
        max_ids_per_run: int | None = None,
        max_concurrency: int | None = None,
        timeout_seconds: int | None = None,
        visibility_timeout_seconds: int | None = None,
        retry_hours: float | None = None,
        alarm_after_minutes: int | None = None,
    ) -> None:
        super().__init__(scope, key)
        airflow = airflow and with_key_of_secret(airflow)
        arguments = locals()  # The schema names the options, so that they are not listed again.
        given = {k: arguments[k] for k in WorkflowConfig.model_fields if arguments[k] is not None}
        tables = {
            "name": name,
            "admin_roles": list(admin_roles),
            "network": network and with_subnets(network),
            "workflows": {key: given},
        }
        config = parse_config(as_settings(tables))
        workflow, names = config.workflows[key], config.names_of(key)
        Tags.of(self).add(NAME_TAG, name)
        Tags.of(self).add(WORKFLOW_TAG, key)
        Tags.of(self).add(MODE_TAG, workflow.mode)

        queues = add_queues(self, names, workflow)
        self.queue, self.dead_letter_queue = queues.main, queues.dead_letters
        self.function = self.reader_role = None
        if names.is_sensor:
            self.reader_role = role = add_reader_role(self, workflow, queues)
        else:
            self.function, role = add_trigger(self, names, workflow, queues, config.network)
            CfnOutput(self, "TriggerRoleArn", value=role.role_arn)
        Guard(queues.main, config.admin_roles).admit_reader(role.role_arn)
        guards = [Guard(queue, config.admin_roles) for queue in queues.all_dead_letters]
        self.producer_role = add_producer_role(self, queues.main, workflow.producers)

        source_failures = add_sources(self, names, workflow, queues)
        signals = Signals(names, queues.main, queues.dead_letters, source_failures)
        self.alarms = add_alarms(self, signals, workflow, alarm_topic)
        self._internals = WorkflowInternals(
            names, workflow, queues, guards, Monitored(signals, self.alarms, workflow)
        )
        add_workflow_view(self, self._internals.monitored)

        CfnOutput(self, "QueueUrl", value=self.queue.queue_url)
        if self.producer_role:
            CfnOutput(self, "ProducerRoleArn", value=self.producer_role.role_arn)


def internals_of(workflow: Workflow) -> WorkflowInternals:
    return workflow._internals  # noqa: SLF001
