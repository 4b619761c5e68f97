"""Has what takes messages from elsewhere wait for the rest of the stack.

A rollback cannot give them back, so they must not be taken while it is still likely.
"""

from collections.abc import Sequence

from aws_cdk import CfnResource, Stack
from constructs import IConstruct

# Something else refers to each of these, and naming them too would only fill the template.
_IMPLIED = {"AWS::Logs::LogGroup", "AWS::SQS::Queue", "AWS::DynamoDB::Table"}


def resources_in(scope: IConstruct) -> list[CfnResource]:
    """A nested stack counts as one."""
    stack, found = Stack.of(scope), scope.node.find_all()
    return [each for each in found if isinstance(each, CfnResource) and each.stack is stack]


def deploy_last(stack: Stack, steps: Sequence[CfnResource], *, has_overview: bool) -> None:
    """They are taken one at a time, in this order."""
    if not steps:
        return
    implied = _IMPLIED | ({"AWS::CloudWatch::Alarm"} if has_overview else set())
    last = {each.node.path for each in steps}
    rest = (each for each in resources_in(stack) if each.node.path not in last)
    before = [each for each in rest if each.cfn_resource_type not in implied]
    for step in steps:
        step.node.add_dependency(*before)
        before = [step]
