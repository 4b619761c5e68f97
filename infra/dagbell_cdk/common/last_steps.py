"""Has what takes messages from elsewhere wait for the rest of the stack.

A rollback cannot give them back, so they must not be taken while it is still likely.
"""

from collections.abc import Iterator, Sequence

from aws_cdk import CfnResource, Stack
from constructs import IConstruct

# Something else refers to each of these, and naming them too would only fill the template.
_IMPLIED = {"AWS::Logs::LogGroup", "AWS::SQS::Queue", "AWS::DynamoDB::Table"}


def resources_in(scope: IConstruct) -> list[CfnResource]:
    """A nested stack counts as one."""
    stack, found = Stack.of(scope), scope.node.find_all()
    return [each for each in found if isinstance(each, CfnResource) and each.stack is stack]


def waits_of(
    stack: Stack, last_steps: Sequence[CfnResource], *, has_overview: bool
) -> Iterator[tuple[CfnResource, CfnResource]]:
    """Each step with what it must wait for, so that they are taken one at a time and in order."""
    if not last_steps:
        return
    implied = _IMPLIED | ({"AWS::CloudWatch::Alarm"} if has_overview else set())
    last = {each.node.path for each in last_steps}
    for each in resources_in(stack):
        if each.node.path not in last and each.cfn_resource_type not in implied:
            yield last_steps[0], each
    yield from zip(last_steps[1:], last_steps, strict=False)
