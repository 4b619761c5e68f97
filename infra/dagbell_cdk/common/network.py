"""Puts a function into an existing VPC. It takes IDs, so synthesis needs no look-up."""

from typing import cast

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from dagbell.config import NetworkConfig
from dagbell_cdk.common.access import allow
from dagbell_cdk.common.house_rules import acknowledge
from dagbell_cdk.common.own_stack import fingerprint, main_stack_of, once

# https://docs.aws.amazon.com/lambda/latest/dg/configuration-vpc.html
_INTERFACE_ACTIONS = [
    "ec2:CreateNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:DeleteNetworkInterface",
    "ec2:AssignPrivateIpAddresses",
    "ec2:UnassignPrivateIpAddresses",
]


def interface_statements() -> list[iam.PolicyStatement]:
    """The permissions that a function in a VPC needs.

    Lambda requires them on every resource. The Deny stops the function's own code from using them.
    """
    return [
        allow(_INTERFACE_ACTIONS, ["*"]),
        iam.PolicyStatement(
            effect=iam.Effect.DENY,
            actions=_INTERFACE_ACTIONS,
            resources=["*"],
            conditions={"Null": {"lambda:SourceFunctionArn": "false"}},
        ),
    ]


def attach_to_network(function: lambda_.Function, role: iam.Role, network: NetworkConfig) -> None:
    reason = "Lambda needs its network interface actions on every resource."
    acknowledge(role, "IAM5[Resource::*]", reason)
    stack = main_stack_of(function)  # Airflow then needs to admit only one group.
    groups = network.security_group_ids or [_own_group(stack, network).attr_group_id]
    resource = cast("lambda_.CfnFunction", function.node.default_child)
    resource.vpc_config = lambda_.CfnFunction.VpcConfigProperty(
        subnet_ids=network.subnet_ids, security_group_ids=groups
    )


def _own_group(stack: Stack, network: NetworkConfig) -> ec2.CfnSecurityGroup:
    def make(scope: Construct, construct_id: str) -> ec2.CfnSecurityGroup:
        group = ec2.CfnSecurityGroup(
            scope, construct_id, vpc_id=network.vpc_id, group_description="The functions of dagbell"
        )
        CfnOutput(scope, f"{construct_id}Id", value=group.attr_group_id)
        return group

    return once(stack, f"DagbellSecurityGroup{fingerprint(stack, network.vpc_id)}", make)
