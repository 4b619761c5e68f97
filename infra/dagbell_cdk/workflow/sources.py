"""Wires buckets, topics and event patterns to a workflow's queue.

Buckets go through EventBridge, as their own notifications have no dead-letter queue, and refuse
FIFO queues and overlapping prefixes.
"""

from collections.abc import Mapping

from aws_cdk import Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.config import SourceConfig, WorkflowConfig
from dagbell.config.values import is_deferred
from dagbell.contract.names import MAX_NAME_LENGTH, WorkflowNames
from dagbell_cdk.common.singletons import fingerprint
from dagbell_cdk.workflow.buckets import turn_on_bucket_events
from dagbell_cdk.workflow.foreign_policies import (
    ask_for_bus_policy,
    ask_for_key_policy,
    ask_for_topic_policy,
    own_account,
)
from dagbell_cdk.workflow.queues import Queues, policy_of

_EVENTBRIDGE = "events.amazonaws.com"
_SNS = "sns.amazonaws.com"


def add_sources(
    scope: Construct, names: WorkflowNames, workflow: WorkflowConfig, queues: Queues
) -> list[cloudwatch.Metric]:
    """Returns the metrics that show a delivery failing."""
    failures = []
    for source in workflow.sources:
        if source.topic_arn:
            failures.append(_subscribe(scope, source.topic_arn, queues))
        elif source.bucket:
            pattern = _watch_bucket(scope, source.bucket, source)
            failures.append(_add_rule(scope, names, pattern, None, queues))
        elif source.event_pattern:
            failures.append(_add_rule(scope, names, source.event_pattern, source.event_bus, queues))
    if queues.source_dead_letters:
        failures.append(queues.source_dead_letters.metric_approximate_number_of_messages_visible())
    if workflow.kms_key and workflow.sources:
        services = {_SNS if source.topic_arn else _EVENTBRIDGE for source in workflow.sources}
        topics = [source.topic_arn for source in workflow.sources if source.topic_arn]
        ask_for_key_policy(scope, sorted(services), topics)
    return failures


def _subscribe(scope: Construct, topic_arn: str, queues: Queues) -> cloudwatch.Metric:
    construct_id = f"Topic{fingerprint(scope, topic_arn)}"
    topic = sns.Topic.from_topic_arn(scope, f"{construct_id}Reference", topic_arn)
    # Raw delivery stays off, because the envelope's message ID is needed to recognise SNS's
    # repeats.
    subscription = sns.CfnSubscription(
        scope,
        construct_id,
        topic_arn=topic_arn,
        region=None if is_deferred(topic_arn) else topic.env.region,
        protocol="sqs",
        endpoint=queues.main.queue_arn,
        redrive_policy={"deadLetterTargetArn": queues.dead_letters.queue_arn},
    )
    _admit(subscription, _SNS, [topic_arn], [queues.main, queues.dead_letters])
    ask_for_topic_policy(scope, topic_arn)
    # Failures that reach the dead-letter queue raise its alarm.
    return cloudwatch.Metric(
        namespace="AWS/SNS",
        metric_name="NumberOfNotificationsFailedToRedriveToDlq",
        dimensions_map={"TopicName": topic.topic_name},
        statistic="Sum",
    )


def _watch_bucket(scope: Construct, bucket: str, source: SourceConfig) -> dict[str, object]:
    """Send the bucket's events to EventBridge, and return the pattern of the wanted ones."""
    stack = Stack.of(scope)
    if source.account and source.account != own_account(scope):
        ask_for_bus_policy(scope, bucket, source.account)
    else:
        turn_on_bucket_events(stack, bucket)
    detail: dict[str, object] = {"bucket": {"name": [bucket]}}
    if key := _key_filter(source.prefix, source.suffix):
        detail["object"] = {"key": [key]}
    return {
        "account": [source.account or stack.account],
        "source": ["aws.s3"],
        "detail-type": ["Object Created"],
        "detail": detail,
    }


def _key_filter(prefix: str, suffix: str) -> dict[str, str]:
    if prefix and suffix:  # Two filters in one list would mean either, not both.
        return {"wildcard": f"{prefix}*{suffix}".replace("\\", "\\\\")}
    return {kind: text for kind, text in (("prefix", prefix), ("suffix", suffix)) if text}


def _add_rule(
    scope: Construct,
    names: WorkflowNames,
    pattern: Mapping[str, object],
    bus: str | None,
    queues: Queues,
) -> cloudwatch.Metric:
    bus = None if bus == "default" else bus
    mark = fingerprint(scope, [pattern, bus or ""])
    ending = f"-{fingerprint(scope, names.base)}-"
    family = names.base[: MAX_NAME_LENGTH - len(ending) - len(mark)] + ending
    name = family + mark
    dead_letters = queues.source_dead_letters or queues.dead_letters
    rule = events.CfnRule(
        scope,
        f"Rule{mark}",
        name=name,
        event_bus_name=bus,
        event_pattern=pattern,
        targets=[
            events.CfnRule.TargetProperty(
                id="Queue",
                arn=queues.main.queue_arn,
                dead_letter_config=events.CfnRule.DeadLetterConfigProperty(
                    arn=dead_letters.queue_arn
                ),
                sqs_parameters=events.CfnRule.SqsParametersProperty(message_group_id=name)
                if names.fifo
                else None,
            )
        ],
    )
    # Admit all of this workflow's rules, so that a rule being replaced can deliver until it is
    # gone.
    arns = [
        Stack.of(scope).format_arn(service="events", resource=f"rule/{on_bus}{family}????????")
        for on_bus in ("", "*/")
    ]
    _admit(rule, _EVENTBRIDGE, arns, [queues.main, dead_letters])
    return cloudwatch.Metric(
        namespace="AWS/Events",
        metric_name="FailedInvocations",
        dimensions_map={"RuleName": name} | ({"EventBusName": bus} if bus else {}),
        statistic="Sum",
    )


def _admit(
    sender: Construct, service: str, source_arns: list[str], queues: list[sqs.Queue]
) -> None:
    for queue in queues:
        queue.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal(service)],
                actions=["sqs:SendMessage"],
                resources=[queue.queue_arn],
                conditions={"ArnLike": {"aws:SourceArn": source_arns}},
            )
        )
        sender.node.add_dependency(policy_of(queue))
