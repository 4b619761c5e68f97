"""A workflow's queue and dead-letter queue.

They hold users' data, so their construct IDs must never change: that would replace them.
"""

from dataclasses import dataclass
from typing import Any, cast

from aws_cdk import Duration, RemovalPolicy, Stack, Tags
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.config import WorkflowConfig
from dagbell.config.values import is_deferred
from dagbell.contract.names import QUEUE_TAG, WorkflowNames
from dagbell.core.errors import ConfigError
from dagbell.sqs.backoff import max_receive_count
from dagbell.sqs.dead_letters import MAX_QUEUED_BYTES
from dagbell.sqs.messages import MAX_MESSAGE_BYTES
from dagbell_cdk.common.house_rules import acknowledge
from dagbell_cdk.common.own_stack import own_account, own_region
from dagbell_cdk.common.storage import KEEP


@dataclass(frozen=True)
class Queues:
    main: sqs.IQueue
    own_main: sqs.Queue | None  # The same queue, unless it is an existing one.
    dead_letters: sqs.Queue
    # Only a FIFO workflow fed by EventBridge has this, as EventBridge cannot use a FIFO DLQ.
    source_dead_letters: sqs.Queue | None

    @property
    def all_dead_letters(self) -> list[sqs.Queue]:
        return list(filter(None, [self.dead_letters, self.source_dead_letters]))


def add_queues(scope: Construct, names: WorkflowNames, workflow: WorkflowConfig) -> Queues:
    key = kms.Key.from_key_arn(scope, "Key", workflow.kms_key) if workflow.kms_key else None

    def queue(construct_id: str, name: str, **options: Any) -> sqs.Queue:  # noqa: ANN401
        options.setdefault("max_message_size_bytes", MAX_MESSAGE_BYTES)
        made = sqs.Queue(
            scope,
            construct_id,
            queue_name=name,
            encryption=sqs.QueueEncryption.KMS if key else sqs.QueueEncryption.SQS_MANAGED,
            encryption_master_key=key,
            enforce_ssl=True,
            retention_period=Duration.days(14),
            removal_policy=KEEP,
            **options,
        )
        # Retain the policy with the queue. Without it, any role with broad SQS rights could read.
        policy_of(made).apply_removal_policy(KEEP)
        if name.endswith(".fifo"):
            _give_own_logical_id(policy_of(made))
        return made

    dead_letters = queue("DeadLetterQueue", names.dead_letter_queue)
    if workflow.queue_arn:
        existing = _existing_queue(scope, workflow.queue_arn, workflow)
        # The queue's owner may point its redrive policy at our dead-letter queue.
        _admit_redrive(dead_letters, workflow.queue_arn)
        if not names.is_sensor:
            # Even a rollback keeps it, as it can hold the only copy of what was read.
            dead_letters.apply_removal_policy(RemovalPolicy.RETAIN)
        Tags.of(dead_letters).add(QUEUE_TAG, existing.queue_name)
        acknowledge(dead_letters, "SQS3", "It holds the function's dead letters.")
        return Queues(existing, None, dead_letters, None)
    main = queue(
        "Queue",
        names.queue,
        max_message_size_bytes=MAX_QUEUED_BYTES,
        visibility_timeout=Duration.seconds(workflow.visibility_seconds),
        dead_letter_queue=sqs.DeadLetterQueue(
            queue=dead_letters, max_receive_count=max_receive_count(workflow.retry_hours)
        ),
        # EventBridge needs this to send to a FIFO queue. It is otherwise off, because it would drop
        # a record's second update as a duplicate.
        content_based_deduplication=names.has_source_dead_letter_queue or None,
    )
    # Build the ARN from the name, because a reference would make the queues depend on each other.
    _admit_redrive(dead_letters, Stack.of(scope).format_arn(service="sqs", resource=names.queue))
    undelivered = None
    if names.has_source_dead_letter_queue:
        undelivered = queue("SourceDeadLetterQueue", names.source_dead_letter_queue)
        acknowledge(undelivered, "SQS3", "It is EventBridge's dead-letter queue.")
    return Queues(main, main, dead_letters, undelivered)


def _existing_queue(scope: Construct, arn: str, workflow: WorkflowConfig) -> sqs.IQueue:
    if not is_deferred(arn):
        _, _, _, region, account, _ = arn.split(":")
        if own_region(scope) not in {None, region} or own_account(scope) not in {None, account}:
            raise ConfigError(
                f"workflows.{scope.node.id}.queue_arn: must be a queue in the account and region "
                "that you are deploying to."
            )
    return sqs.Queue.from_queue_attributes(
        scope, "ExistingQueue", queue_arn=arn, key_arn=workflow.kms_key, fifo=workflow.fifo
    )


def _admit_redrive(dead_letters: sqs.Queue, source_arn: str) -> None:
    cast("sqs.CfnQueue", dead_letters.node.default_child).redrive_allow_policy = {
        "redrivePermission": "byQueue",
        "sourceQueueArns": [source_arn],
    }


def _give_own_logical_id(policy: sqs.QueuePolicy) -> None:
    """Make a change of `fifo` replace the policy, so that the old queue keeps the old policy.

    Under one ID, CloudFormation would move the policy to the new queue, and leave the old one open.
    """
    resource = cast("sqs.CfnQueuePolicy", policy.node.default_child)
    resource.override_logical_id(f"Fifo{Stack.of(policy).get_logical_id(resource)}")
    # A rollback must not delete it, as that would also strip a queue that was there before.
    policy.apply_removal_policy(RemovalPolicy.RETAIN)


def policy_of(queue: sqs.IQueue) -> sqs.QueuePolicy:
    return cast("sqs.QueuePolicy", queue.node.find_child("Policy"))
