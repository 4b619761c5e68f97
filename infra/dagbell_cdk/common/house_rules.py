"""What an account may demand of every role and every log group, and cdk-nag of any resource."""

from typing import cast

from aws_cdk import Acknowledgment, RemovalPolicy, Stack, Validations
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from dagbell.config import LogsConfig
from dagbell.config.values import is_deferred
from dagbell_cdk.common.access import KEY_USE, allow_key


def acknowledge(scope: Construct, finding: str, reason: str) -> None:
    Validations.of(scope).acknowledge(Acknowledgment(id=f"AwsSolutions-{finding}", reason=reason))


def set_boundary(role: iam.Role | None, policy: str | None) -> None:
    """`policy` is a name or an ARN. An unresolved CDK token is taken for an ARN."""
    if not (role and policy):
        return
    if not (policy.startswith("arn:") or is_deferred(policy)):
        policy = Stack.of(role).format_arn(service="iam", region="", resource=f"policy/{policy}")
    cast("iam.CfnRole", role.node.default_child).permissions_boundary = policy


def add_log_group(  # noqa: PLR0913 (flat options are the CDK's convention)
    scope: Construct,
    construct_id: str,
    *,
    name: str | None = None,
    retention_days: int | None,
    kms_key: str | None,
    removal_policy: RemovalPolicy,
) -> logs.LogGroup:
    """With no `retention_days`, it keeps its lines for ever."""
    group = logs.LogGroup(scope, construct_id, log_group_name=name, removal_policy=removal_policy)
    resource = cast("logs.CfnLogGroup", group.node.default_child)
    resource.retention_in_days, resource.kms_key_id = retention_days, kms_key
    return group


def log_key_use(config: LogsConfig) -> list[iam.PolicyStatement]:
    actions = [*KEY_USE, "kms:Encrypt"]
    return [allow_key(actions, [config.kms_key], via="logs")] if config.kms_key else []
