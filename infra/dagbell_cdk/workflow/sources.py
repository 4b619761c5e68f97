"""Wires buckets, topics and event patterns to a workflow's queue.

Buckets go through EventBridge, as their own notifications have no dead-letter queue, and refuse
FIFO queues and overlapping prefixes.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from aws_cdk import Annotations, Stack, region_info
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IConstruct

from dagbell.config import Config, SourceConfig, WorkflowConfig
from dagbell.config.regions import region_of
from dagbell.config.risks import TOPIC_ELSEWHERE
from dagbell.config.values import is_deferred
from dagbell.contract.names import MAX_NAME_LENGTH, WorkflowNames
from dagbell.contract.settings import TriggerSettings
from dagbell_cdk.common.access import allow, let_send
from dagbell_cdk.common.foreign_policies import (
    ask_for_bus_policy,
    ask_for_key_policy,
    ask_for_topic_policy,
)
from dagbell_cdk.common.own_stack import fingerprint, own_account, own_region
from dagbell_cdk.monitoring.nested_stack import nested_scope_of
from dagbell_cdk.monitoring.signals import metric_of
from dagbell_cdk.workflow.buckets import BUCKET_EVENTS_ID, turn_on_bucket_events
from dagbell_cdk.workflow.queues import Queues, policy_of

_EVENTBRIDGE = "events.amazonaws.com"
_SNS = "sns.amazonaws.com"


class _Rule(NamedTuple):
    bus: str | None
    family: str  # How the names of all the workflow's rules start.
    mark: str

    @property
    def path(self) -> str:
        return "/".join(filter(None, [self.bus, self.family + self.mark]))


def add_sources(
    scope: Construct, names: WorkflowNames, config: Config, queues: Queues
) -> list[cloudwatch.Metric]:
    """Returns the metrics that show a delivery failing."""
    workflow, failures = config.workflows[names.workflow], []
    for source in workflow.sources:
        if source.topic_arn:
            failures.append(_subscribe(scope, source.topic_arn, queues))
            continue
        if source.bucket and source.account and _is_foreign(scope, source):
            ask_for_bus_policy(scope, source.bucket, source.account)
        elif source.bucket:
            turn_on_bucket_events(Stack.of(scope), source.bucket, config)
        failures.append(_add_rule(scope, names, source, queues))
    if queues.source_dead_letters:
        failures.append(queues.source_dead_letters.metric_approximate_number_of_messages_visible())
    if workflow.kms_key and workflow.sources:
        topics = [source.topic_arn for source in workflow.sources if source.topic_arn]
        services = {service for topic in topics for service in _sns_services(scope, topic)}
        if len(topics) < len(workflow.sources):
            services.add(_EVENTBRIDGE)
        ask_for_key_policy(scope, sorted(services), topics)
    return failures


def with_sources(
    settings: TriggerSettings, scope: Construct, names: WorkflowNames, workflow: WorkflowConfig
) -> TriggerSettings:
    """The function's settings, with what it must look at to see that the sources can deliver."""
    buckets, foreign, rules, topics = _parts_of(scope, names, workflow)
    return replace(
        settings, buckets=buckets, foreign_buckets=foreign, event_rules=rules, topics=topics
    )


def let_look_at_sources(
    scope: Construct, role: iam.Role, names: WorkflowNames, workflow: WorkflowConfig
) -> None:
    """It gets no right to list a bucket or to read an object."""
    stack, (buckets, _, rules, topics) = Stack.of(scope), _parts_of(scope, names, workflow)
    wanted = {
        "s3:GetBucketNotification": [f"arn:{stack.partition}:s3:::{each}" for each in buckets],
        "events:DescribeRule": [
            stack.format_arn(service="events", resource=f"rule/{each}") for each in rules
        ],
        "sns:ListSubscriptionsByTopic": topics,
    }
    statements = [allow([action], [*arns]) for action, arns in wanted.items() if arns]
    policy = iam.CfnPolicy(
        nested_scope_of(scope, names, workflow),
        "MayLookAtSources",
        policy_name="Sources",
        policy_document=iam.PolicyDocument(statements=statements),
        roles=[role.role_name],
    )
    # A watch during the deployment is then denied, and does not find a new source switched off.
    made: list[IConstruct] = [
        each for each in scope.node.children if isinstance(each, events.CfnRule)
    ]
    made += filter(None, [stack.node.try_find_child(BUCKET_EVENTS_ID)] if buckets else [])
    policy.stack.nested_stack_resource.node.add_dependency(*made)  # type: ignore[union-attr]


def _parts_of(
    scope: Construct, names: WorkflowNames, workflow: WorkflowConfig
) -> tuple[tuple[str, ...], ...]:
    """The account's own buckets, those of other accounts, the rules, and the topics."""
    sources = workflow.sources
    parts = (
        (s.bucket for s in sources if s.bucket and not _is_foreign(scope, s)),
        (s.bucket for s in sources if s.bucket and _is_foreign(scope, s)),
        (_rule_of(scope, names, s).path for s in sources if not s.topic_arn),
        (s.topic_arn for s in sources if s.topic_arn),
    )
    return tuple(tuple(dict.fromkeys(each)) for each in parts)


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
    where = {"TopicName": topic.topic_name}
    return metric_of("AWS/SNS", "NumberOfNotificationsFailedToRedriveToDlq", where)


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


def _is_foreign(scope: Construct, source: SourceConfig) -> bool:
    return source.account not in {None, own_account(scope)}


def _pattern_of(scope: Construct, source: SourceConfig) -> Mapping[str, object]:
    if source.event_pattern:
        return source.event_pattern
    detail: dict[str, object] = {"bucket": {"name": [source.bucket]}}
    if key := _key_filter(source.prefix, source.suffix):
        detail["object"] = {"key": [key]}
    return {
        "account": [source.account or Stack.of(scope).account],
        "source": ["aws.s3"],
        "detail-type": ["Object Created"],
        "detail": detail,
    }


def _key_filter(prefix: str, suffix: str) -> dict[str, str]:
    if prefix and suffix:  # Two filters in one list would mean either, not both.
        return {"wildcard": f"{prefix}*{suffix}".replace("\\", "\\\\")}
    return {kind: text for kind, text in (("prefix", prefix), ("suffix", suffix)) if text}


def _rule_of(scope: Construct, names: WorkflowNames, source: SourceConfig) -> _Rule:
    bus = None if source.event_bus == "default" else source.event_bus
    mark = fingerprint(scope, [_pattern_of(scope, source), bus or ""])
    ending = f"-{fingerprint(scope, names.base)}-"
    return _Rule(bus, names.base[: MAX_NAME_LENGTH - len(ending) - len(mark)] + ending, mark)


def _add_rule(
    scope: Construct, names: WorkflowNames, source: SourceConfig, queues: Queues
) -> cloudwatch.Metric:
    bus, family, mark = _rule_of(scope, names, source)
    name = family + mark
    dead_letters = queues.source_dead_letters or queues.dead_letters
    rule = events.CfnRule(
        scope,
        f"Rule{mark}",
        name=name,
        event_bus_name=bus,
        event_pattern=_pattern_of(scope, source),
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
    where = {"RuleName": name} | ({"EventBusName": bus} if bus else {})
    return metric_of("AWS/Events", "FailedInvocations", where)


def _admit(
    sender: Construct, services: list[str], source_arns: list[str], queues: list[sqs.IQueue]
) -> None:
    senders = [iam.ServicePrincipal(service) for service in services]
    for queue in queues:
        let_send(queue, senders, conditions={"ArnLike": {"aws:SourceArn": source_arns}})
        sender.node.add_dependency(policy_of(queue))
