"""What a construct can learn of its stack, and the constructs that a stack has only once."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

from aws_cdk import App, DefaultStackSynthesizer, Environment, Fn, Stack, Stage, Token
from constructs import Construct

from dagbell.core.runs import digest

DEPLOYER = "dagbell:deployer"  # The context key by which an export names the role.
_QUALIFIER = "@aws-cdk/core:bootstrapQualifier"


def own_account(scope: Construct) -> str | None:
    """None if the stack names no account and the CDK CLI has no credentials."""
    account = Stack.of(scope).account
    return os.environ.get("CDK_DEFAULT_ACCOUNT") if Token.is_unresolved(account) else account


def own_region(scope: Construct) -> str | None:
    region = Stack.of(scope).region
    return os.environ.get("CDK_DEFAULT_REGION") if Token.is_unresolved(region) else region


@cache
def deployment_role(stack: Stack) -> str | None:
    """The role that CloudFormation deploys the stack with, which no Deny may lock out."""
    if named := stack.node.try_get_context(DEPLOYER):
        return str(named)
    if parent := stack.nested_stack_parent:
        return deployment_role(parent)
    synthesizer = stack.synthesizer
    if not isinstance(synthesizer, DefaultStackSynthesizer):
        return None
    try:
        arn: str | None = synthesizer.cloud_formation_execution_role_arn
    except RuntimeError:
        arn = _role_of_an_empty_twin(stack, synthesizer)
    return Fn.sub(arn) if arn and "${" in arn else arn


def _role_of_an_empty_twin(stack: Stack, synthesizer: DefaultStackSynthesizer) -> str | None:
    """Find the role by synthesising an empty stack with the same synthesizer.

    For a synthesizer made in Python, jsii returns the original rather than the copy bound to the
    stack, and the original raises when asked for its role.
    """
    account, region = (None if Token.is_unresolved(v) else v for v in (stack.account, stack.region))
    with tempfile.TemporaryDirectory() as folder:
        app = App(outdir=folder, auto_synth=False)
        if qualifier := stack.node.try_get_context(_QUALIFIER):
            app.node.set_context(_QUALIFIER, qualifier)
        Stack(app, "Twin", synthesizer=synthesizer, env=Environment(account=account, region=region))
        twin = app.synth(skip_validation=True).stacks[0]
        # The synthesizer now lists the twin's template among the real stack's assets, and `cdk
        # deploy` fails unless it finds the file.
        if stage := Stage.of(stack):
            shutil.copy(twin.template_full_path, stage.outdir)
        return twin.cloud_formation_execution_role_arn


C = TypeVar("C", bound=Construct)


def once(scope: Construct, construct_id: str, make: Callable[[Construct, str], C]) -> C:
    return cast("C", scope.node.try_find_child(construct_id) or make(scope, construct_id))


def fingerprint(scope: Construct, value: object) -> str:
    """A short name for a value, the same at every synthesis even if it holds tokens."""
    return digest(json.dumps(Stack.of(scope).resolve(value), sort_keys=True))[:8]


class FurtherStack(Stack):
    """Holds the workflows that have one value of `stack`.

    It is deployed after the main stack, so the main one knows its resources only by their names.
    """

    main: Stack


def main_stack_of(scope: Construct) -> Stack:
    stack = Stack.of(scope)
    return stack.main if isinstance(stack, FurtherStack) else stack
