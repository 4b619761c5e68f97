"""Warnings that give the statement to add to a policy which this stack does not own."""

import json
import os

from aws_cdk import Annotations, Stack, Token
from constructs import Construct

from dagbell.config.values import is_deferred
from dagbell_cdk.common.access import KEY_USE


def own_account(scope: Construct) -> str | None:
    """None if the stack names no account and the CDK CLI has no credentials."""
    account = Stack.of(scope).account
    return os.environ.get("CDK_DEFAULT_ACCOUNT") if Token.is_unresolved(account) else account


def ask_for_topic_policy(scope: Construct, topic_arn: str) -> None:
    account = own_account(scope)
    if account and not is_deferred(topic_arn) and topic_arn.split(":")[4] != account:
        statement = _statement({"AWS": account}, ["sns:Subscribe"], topic_arn)
        _warn(scope, topic_arn, f"Add this to the policy of {topic_arn}: {statement}")


def ask_for_bus_policy(scope: Construct, bucket: str, bucket_account: str) -> None:
    region = Stack.of(scope).region
    if Token.is_unresolved(region):
        region = os.environ.get("CDK_DEFAULT_REGION", "REGION")
    bus = f"arn:aws:events:{region}:{own_account(scope) or 'ACCOUNT'}:event-bus/default"
    statement = _statement({"AWS": bucket_account}, ["events:PutEvents"], bus)
    _warn(
        scope,
        bucket,
        f"In account {bucket_account}, turn on EventBridge for {bucket} and forward its events to "
        f"this account's default bus. Add this to that bus's policy: {statement}",
    )


def ask_for_key_policy(scope: Construct, services: list[str], topic_arns: list[str]) -> None:
    accounts = {arn.split(":")[4] for arn in topic_arns if not is_deferred(arn)}
    accounts.add(own_account(scope) or "ACCOUNT")
    condition = {"StringEquals": {"aws:SourceAccount": sorted(accounts)}}
    statement = _statement({"Service": services}, KEY_USE, "*", Condition=condition)
    _warn(scope, "key", f"The sources deliver nothing until kms_key's policy has this: {statement}")


def _statement(principal: object, actions: list[str], resource: str, **more: object) -> str:
    fields = {"Effect": "Allow", "Principal": principal, "Action": actions, "Resource": resource}
    return json.dumps(fields | more)


def _warn(scope: Construct, subject: str, text: str) -> None:
    Annotations.of(scope).add_warning_v2(f"dagbell:policy-to-add:{subject}", text)
