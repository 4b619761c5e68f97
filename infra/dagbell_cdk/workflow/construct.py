"""One workflow: its queues, its function, its roles, its alarms and its dashboard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import CfnOutput, Tags
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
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
from dagbell_cdk.workflow.queues import Queues, add_queues
from dagbell_cdk.workflow.reader import add_reader_role
from dagbell_cdk.workflow.sources import add_sources
from dagbell_cdk.workflow.trigger import add_trigger


@dataclass(frozen=True)
class WorkflowInternals:
    """What the stack's shared constructs need to know of a workflow. Not for users."""

    names: WorkflowNames
    config: WorkflowConfig
    queues: Queues
    dead_letter_guards: Sequence[Guard]
    monitored: Monitored


class Workflow(Construct):
    """A queue named `<name>-<key>` that starts runs of one DAG, or that one sensor reads.

    `settings`, such as `dag_id`, are the keys of a `[workflows.<key>]` table in dagbell.toml, with
    the same defaults and checks, and `network` those of `[network]`. An ARN, ID or name can be
    another construct's attribute. Without an `alarm_topic`, the alarms tell nobody.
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
        admin_roles: Sequence[str] = (),
        network: Mapping[str, Any] | None = None,
        **settings: Any,  # noqa: ANN401 (checked by the schema)
    ) -> None:
        super().__init__(scope, key)
        config = parse_config(
            {
                "name": name,
                "admin_roles": list(admin_roles),
                "network": network and dict(network),
                "workflows": {key: settings},
            }
        )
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
        Guard(queues.main, admin_roles).admit_reader(role.role_arn)
        guards = [Guard(queue, admin_roles) for queue in queues.all_dead_letters]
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
