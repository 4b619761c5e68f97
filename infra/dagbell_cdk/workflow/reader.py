"""The role with which a sensor reads its workflow, and the Airflow connection that uses it."""

from collections.abc import Mapping
from dataclasses import asdict

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from constructs import Construct

from dagbell.config import WorkflowConfig
from dagbell_cdk.common.access import add_assumable_role, allow, key_use, previous_key_use
from dagbell_cdk.workflow.queues import Queues


def add_reader_role(scope: Construct, workflow: WorkflowConfig, queues: Queues) -> iam.Role:
    reading = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
    role = add_assumable_role(
        scope,
        "ReaderRole",
        workflow.readers,
        [
            allow(reading, [queues.main.queue_arn]),
            allow(["sqs:SendMessage"], [queues.dead_letters.queue_arn]),
            *key_use(queues.main),
            *previous_key_use(workflow.previous_kms_key),
        ],
    )
    sensor = {"queue_url": queues.main.queue_url, "rules": asdict(workflow.reading_rules)}
    _add_connection(scope, role, sensor)
    return role


def add_arrivals_reader_role(
    scope: Construct, workflow: WorkflowConfig, table: dynamodb.Table
) -> iam.Role:
    """It can ask about IDs that it knows, and cannot list the others."""
    statements = [allow(["dynamodb:BatchGetItem"], [table.table_arn])]
    role = add_assumable_role(scope, "ReaderRole", workflow.readers, statements)
    _add_connection(scope, role, {"arrivals_table": table.table_name})
    return role


def _add_connection(scope: Construct, role: iam.Role, sensor: Mapping[str, object]) -> None:
    stack = Stack.of(scope)
    extra = {"role_arn": role.role_arn, "region_name": stack.region, "dagbell": sensor}
    CfnOutput(
        scope, "AirflowConnection", value=stack.to_json_string({"conn_type": "aws", "extra": extra})
    )
