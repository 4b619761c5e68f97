"""What `gather` adds to a workflow: a table of windows, and a queue of wake-ups that close them.

The table holds users' data, so its construct ID must never change.
"""

from aws_cdk import CustomResource, Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.config import Config
from dagbell.contract.names import WorkflowNames
from dagbell.contract.queue_policy import READING
from dagbell.contract.tables import CLOSES_AT, UNFINISHED_INDEX
from dagbell_cdk.common.access import KEY_USE, Guard, admins_of, allow, allow_key
from dagbell_cdk.common.functions import add_function
from dagbell_cdk.common.house_rules import acknowledge
from dagbell_cdk.common.storage import TABLE_WRITES, add_table, reserve_table
from dagbell_cdk.workflow.queues import policy_of

_WAKE_UPS_PER_BATCH = 10  # More would need a batching window, which can hold one for 20 seconds.
_TABLE_USE = (
    *("GetItem", "BatchGetItem", "Query", "Scan", "PartiQLSelect", "ExportTableToPointInTime"),
    *TABLE_WRITES,
    *("DeleteTable", "UpdateTable", "UpdateTimeToLive"),
    *("PutResourcePolicy", "DeleteResourcePolicy"),
)


class Windows(Construct):
    def __init__(
        self, scope: Construct, names: WorkflowNames, config: Config, dead_letters: sqs.Queue
    ) -> None:
        super().__init__(scope, "Windows")
        self._config = config
        self._workflow = config.workflows[names.workflow]
        self.table = add_table(
            self,
            "Table",
            removal_policy=RemovalPolicy.RETAIN,  # Even by a rollback, as the messages are gone.
            why_no_backup="An older copy would be wrong about the runs made since.",
        )
        self.table.add_global_secondary_index(
            index_name=UNFINISHED_INDEX,
            partition_key=dynamodb.Attribute(name=CLOSES_AT, type=dynamodb.AttributeType.NUMBER),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )
        # A wake-up holds only a random name, so it needs no key of the user's and is not kept.
        self.wake_ups = sqs.Queue(
            self,
            "WakeUps",
            queue_name=names.wake_up_queue,
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            retention_period=Duration.days(14),
            visibility_timeout=Duration.seconds(self._workflow.visibility_seconds),
        )
        acknowledge(self.wake_ups, "SQS3", "The function dead-letters the window.")
        self._remover = self._add_removal(dead_letters)

    def connect(self, function: lambda_.Function, role: iam.Role) -> Construct:
        """Let the function use both. Returns what it needs before it may get any message."""
        Guard(self.wake_ups, self._config.admin_roles).admit_reader(role.role_arn)
        admins = admins_of(Stack.of(self), self._config.admin_roles)
        reserve_table(self.table, _TABLE_USE, [role.role_arn, self._remover.role_arn, *admins])
        queue_use = [*READING, "sqs:GetQueueAttributes", "sqs:SendMessage"]
        claiming = allow(["dynamodb:PartiQLInsert"], [self.table.table_arn])
        grants = self._grant(role, "Grants", allow(queue_use, [self.wake_ups.queue_arn]), claiming)
        mapping = lambda_.EventSourceMapping(
            self,
            "Mapping",
            target=function,
            event_source_arn=self.wake_ups.queue_arn,
            batch_size=_WAKE_UPS_PER_BATCH,
            max_concurrency=self._workflow.max_concurrency,
            report_batch_item_failures=True,
        )
        mapping.node.add_dependency(grants, policy_of(self.wake_ups))
        return grants

    def _add_removal(self, dead_letters: sqs.Queue) -> iam.Role:
        function, role = add_function(
            self,
            "Remover",
            self._config,
            statements=[
                allow(["sqs:SendMessage"], [dead_letters.queue_arn]),
                # The deployment that removes this role cannot tell it of the queue's new key.
                allow_key(KEY_USE, ["*"], via="sqs"),
            ],
            description="Makes dead letters of the open windows when gather is removed",
            handler="dagbell.trigger.delivery.gathered.removal.handler",
            timeout=Duration.minutes(15),
        )
        reason = "It can use a key only through SQS, where it may only send to one queue."
        acknowledge(role, "IAM5[Resource::*]", reason)
        removal = CustomResource(
            self,
            "Removal",
            service_token=function.function_arn,
            properties={
                "Table": self.table.table_name,
                "DeadLetterQueueUrl": dead_letters.queue_url,
            },
        )
        removal.node.add_dependency(self._grant(role, "RemoverGrants"))
        # So the queue is deleted first. No window can open without it, or be missed.
        self.wake_ups.node.add_dependency(removal)
        return role

    def _grant(self, role: iam.Role, construct_id: str, *more: iam.PolicyStatement) -> iam.Policy:
        """A policy apart from the role, because the table's own policy names the role."""
        arn = self.table.table_arn
        statements = [
            allow(["dynamodb:BatchGetItem", "dynamodb:PutItem"], [arn]),
            allow(["dynamodb:Scan"], [f"{arn}/index/{UNFINISHED_INDEX}"]),
            *more,
        ]
        return iam.Policy(self, construct_id, roles=[role], statements=statements)
