"""Wires buckets, topics and event patterns to a workflow's queue.

Buckets go through EventBridge, as their own notifications have no dead-letter queue, and refuse
FIFO queues and overlapping prefixes.
"""

from collections.abc import Mapping

from aws_cdk import Annotations, Stack, region_info
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.config import Config, SourceConfig
from dagbell.config.regions import region_of
from dagbell.config.risks import TOPIC_ELSEWHERE
from dagbell.config.values import is_deferred
from dagbell.contract.names import MAX_NAME_LENGTH, WorkflowNames
from dagbell_cdk.common.foreign_policies import (
    ask_for_bus_policy,
    ask_for_key_policy,
    ask_for_topic_policy,
)
from dagbell_cdk.common.own_stack import fingerprint, own_account, own_region
from dagbell_cdk.workflow.buckets import turn_on_bucket_events
from dagbell_cdk.workflow.queues import Queues, policy_of

_EVENTBRIDGE = "events.amazonaws.com"
_SNS = "sns.amazonaws.com"


def add_sources(
    scope: Construct, names: WorkflowNames, config: Config, queues: Queues
) -> list[cloudwatch.Metric]:
    """Returns the metrics that show a delivery failing."""
    workflow, failures = config.workflows[names.workflow], []
    for source in workflow.sources:
        if source.topic_arn:
            failures.append(_subscribe(scope, source.topic_arn, queues))
        elif source.bucket:
            pattern = _watch_bucket(scope, source.bucket, source, config)
            failures.append(_add_rule(scope, names, pattern, None, queues))
        elif source.event_pattern:
            failures.append(_add_rule(scope, names, source.event_pattern, source.event_bus, queues))
    if queues.source_dead_letters:
        failures.append(queues.source_dead_letters.metric_approximate_number_of_messages_visible())
    if workflow.kms_key and workflow.sources:
        topics = [source.topic_arn for source in workflow.sources if source.topic_arn]
        services = {service for topic in topics for service in _sns_services(scope, topic)}
        if len(topics) < len(workflow.sources):
            services.add(_EVENTBRIDGE)
        ask_for_key_policy(scope, sorted(services), topics)
    return failures


def _subscribe(scope: Construct, topic_arn: str, queues: Queues) -> cloudwatch.Metric:
    construct_id = f"Topic{fingerprint(scope, topic_arn)}"
    topic = sns.Topic.from_topic_arn(scope, f"{construct_id}Reference", topic_arn)
    dead_letters = [] if _is_elsewhere(scope, topic_arn) else [queues.dead_letters]
    if not dead_letters:
        Annotations.of(scope).add_warning_v2(
            f"dagbell:topic-elsewhere:{topic_arn}", f"{topic_arn}: {TOPIC_ELSEWHERE}"
        )
    # Raw delivery stays off, because the envelope's message ID is needed to recognise SNS's
    # repeats.
    subscription = sns.CfnSubscription(
        scope,
        construct_id,
        topic_arn=topic_arn,
        region=None if is_deferred(topic_arn) else topic.env.region,
        protocol="sqs",
        endpoint=queues.main.queue_arn,
        redrive_policy={"deadLetterTargetArn": dead_letters[0].queue_arn} if dead_letters else None,
    )
    _admit(subscription, _sns_services(scope, topic_arn), [topic_arn], [queues.main, *dead_letters])
    ask_for_topic_policy(scope, topic_arn)
    # Failures that reach the dead-letter queue raise its alarm.
    return cloudwatch.Metric(
        namespace="AWS/SNS",
        metric_name="NumberOfNotificationsFailedToRedriveToDlq",
        dimensions_map={"TopicName": topic.topic_name},
        statistic="Sum",
    )


def _is_elsewhere(scope: Construct, topic_arn: str) -> bool:
    theirs, ours = region_of(topic_arn), own_region(scope)
    return bool(theirs and ours) and theirs != ours


def _sns_services(scope: Construct, topic_arn: str) -> list[str]:
    """Between regions, SNS sends under the name of a region that accounts must opt in to."""
    regions = (region_of(topic_arn), own_region(scope)) if _is_elsewhere(scope, topic_arn) else ()
    opt_in = [
        each for each in regions if each and region_info.RegionInfo.get(each).is_opt_in_region
    ]
    return [_SNS, *(f"sns.{region}.amazonaws.com" for region in opt_in)]


def _watch_bucket(
    scope: Construct, bucket: str, source: SourceConfig, config: Config
) -> dict[str, object]:
    """Send the bucket's events to EventBridge, and return the pattern of the wanted ones."""
    stack = Stack.of(scope)
    if source.account and source.account != own_account(scope):
        ask_for_bus_policy(scope, bucket, source.account)
    else:
        turn_on_bucket_events(stack, bucket, config)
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
    _admit(rule, [_EVENTBRIDGE], arns, [queues.main, dead_letters])
    return cloudwatch.Metric(
        namespace="AWS/Events",
        metric_name="FailedInvocations",
        dimensions_map={"RuleName": name} | ({"EventBusName": bus} if bus else {}),
        statistic="Sum",
    )


def _admit(
    sender: Construct, services: list[str], source_arns: list[str], queues: list[sqs.IQueue]
) -> None:
    for queue in queues:
        queue.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal(service) for service in services],
                actions=["sqs:SendMessage"],
                resources=[queue.queue_arn],
                conditions={"ArnLike": {"aws:SourceArn": source_arns}},
            )
        )
        sender.node.add_dependency(policy_of(queue))
