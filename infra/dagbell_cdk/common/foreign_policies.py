"""Warnings that give the statement to add to a policy which this stack does not own."""

import json

from aws_cdk import Annotations
from constructs import Construct

from dagbell.config.values import is_deferred
from dagbell_cdk.common.access import KEY_USE
from dagbell_cdk.common.own_stack import own_account, own_region


def ask_for_topic_policy(scope: Construct, topic_arn: str) -> None:
    account = own_account(scope)
    if account and not is_deferred(topic_arn) and topic_arn.split(":")[4] != account:
        statement = _statement({"AWS": account}, ["sns:Subscribe"], topic_arn)
        _warn(scope, topic_arn, f"Add this to the policy of {topic_arn}: {statement}")


def ask_for_bus_policy(scope: Construct, bucket: str, bucket_account: str) -> None:
    region = own_region(scope) or "REGION"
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


def ask_for_alarm_key_policy(scope: Construct) -> None:
    statement = _statement({"Service": "cloudwatch.amazonaws.com"}, KEY_USE, "*")
    _warn(scope, "alarm-key", f"Alarms tell nobody until their key's policy has this: {statement}")


def ask_for_log_key_policy(scope: Construct) -> None:
    region, account = own_region(scope) or "REGION", own_account(scope) or "ACCOUNT"
    groups = {"kms:EncryptionContext:aws:logs:arn": f"arn:*:logs:{region}:{account}:log-group:*"}
    actions = [
        "kms:Encrypt",
        "kms:Decrypt",
        "kms:ReEncrypt*",
        "kms:GenerateDataKey*",
        "kms:Describe*",
    ]
    service = {"Service": f"logs.{region}.amazonaws.com"}
    statement = _statement(service, actions, "*", Condition={"ArnLike": groups})
    _warn(scope, "log-key", f"Deploying fails unless the logs' key's policy has this: {statement}")


def _statement(principal: object, actions: list[str], resource: str, **more: object) -> str:
    fields = {"Effect": "Allow", "Principal": principal, "Action": actions, "Resource": resource}
    return json.dumps(fields | more)


def _warn(scope: Construct, subject: str, text: str) -> None:
    Annotations.of(scope).add_warning_v2(f"dagbell:policy-to-add:{subject}", text)
