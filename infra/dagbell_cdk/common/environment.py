"""The account and region that a stack will be deployed to, as far as synthesis can tell."""

import os

from aws_cdk import Stack, Token
from constructs import Construct


def own_account(scope: Construct) -> str | None:
    """None if the stack names no account and the CDK CLI has no credentials."""
    account = Stack.of(scope).account
    return os.environ.get("CDK_DEFAULT_ACCOUNT") if Token.is_unresolved(account) else account


def own_region(scope: Construct) -> str | None:
    region = Stack.of(scope).region
    return os.environ.get("CDK_DEFAULT_REGION") if Token.is_unresolved(region) else region
