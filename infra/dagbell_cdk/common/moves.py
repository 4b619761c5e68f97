"""Fails a deployment that changes a workflow's `stack`, before any stack has given it up."""

from aws_cdk import CustomResource, Duration, Fn
from constructs import Construct

from dagbell.config import Config
from dagbell_cdk.common.access import allow
from dagbell_cdk.common.functions import add_function
from dagbell_cdk.common.house_rules import acknowledge

_STACKS = "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/"


def refuse_moves(scope: Construct, config: Config) -> None:
    """`scope` must be in the main stack, which is deployed first."""
    # The file may no longer name the stack that a workflow is in.
    arns = [f"{_STACKS}{name}/*" for name in (config.name, f"{config.name}-*")]
    function, role = add_function(
        scope,
        "StacksCheck",
        config,
        statements=[allow(["cloudformation:ListStackResources"], list(map(Fn.sub, arns)))],
        description="Refuses a deployment that changes a workflow's stack",
        handler="dagbell.stacks.handler.handler",
        timeout=Duration.minutes(5),
    )
    for arn in arns:
        finding = f"IAM5[Resource::{arn.replace('${', '<').replace('}', '>')}]"
        acknowledge(role, finding, "A stack's ARN ends with a random ID.")
    properties = {"Name": config.name, "Stacks": config.stacks}
    CustomResource(scope, "Stacks", service_token=function.function_arn, properties=properties)
