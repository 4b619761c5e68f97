"""Who may do what to a queue, beyond the trigger's own grants."""

from collections.abc import Sequence
from typing import Any

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from dagbell.contract.queue_policy import (
    ADMINISTERING,
    DENY_ADMINISTERING_SID,
    DENY_READING_SID,
    READING,
)
from dagbell.core.errors import ConfigError
from dagbell_cdk.common.own_stack import deployment_role

KEY_USE = ["kms:Decrypt", "kms:GenerateDataKey"]
SENDING = ["sqs:SendMessage", "sqs:GetQueueUrl", "sqs:GetQueueAttributes"]


def allow(actions: Sequence[str], resources: Sequence[str]) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=actions, resources=resources)


def allow_key(actions: Sequence[str], key_arns: Sequence[str], via: str) -> iam.PolicyStatement:
    """The key may be used only through that service, in whichever region the key is."""
    return iam.PolicyStatement(
        actions=actions,
        resources=key_arns,
        conditions={"StringLike": {"kms:ViaService": f"{via}.*.amazonaws.com"}},
    )


def key_use(*queues: sqs.IQueue) -> list[iam.PolicyStatement]:
    keys = {key.key_arn: None for queue in queues if (key := queue.encryption_master_key)}
    return [allow_key(KEY_USE, list(keys), via="sqs")] if keys else []


def previous_key_use(*key_arns: str | None) -> list[iam.PolicyStatement]:
    """SQS does not encrypt waiting messages again when a queue's key changes."""
    keys = [arn for arn in dict.fromkeys(key_arns) if arn]
    return [allow_key(["kms:Decrypt"], keys, via="sqs")] if keys else []


def topic_use(topic: sns.ITopic, key_arn: str | None) -> list[iam.PolicyStatement]:
    key = [allow_key(KEY_USE, [key_arn], via="sns")] if key_arn else []
    return [allow(["sns:Publish"], [topic.topic_arn]), *key]


def admins_of(stack: Stack, admin_roles: Sequence[str]) -> list[str]:
    """The roles that a Deny must spare."""
    deployer = deployment_role(stack)
    admins = [deployer, *admin_roles] if deployer else list(admin_roles)
    if not admins:
        raise ConfigError(
            "admin_roles: this stack's synthesizer has no deployment role, so the queue's "
            "policy would lock CloudFormation out. Add the role that deploys it."
        )
    return admins


class Guard:
    """Restricts reading a queue to its readers and admins, and administering it to its admins.

    It uses Deny statements, because nothing else stops a role that holds sqs:*.
    """

    def __init__(self, queue: sqs.Queue, admin_roles: Sequence[str]) -> None:
        admins = admins_of(Stack.of(queue), admin_roles)
        self._readers = admins
        self._reading = deny_to_all_but(admins, READING, queue.queue_arn, DENY_READING_SID)
        queue.add_to_resource_policy(self._reading)
        queue.add_to_resource_policy(
            deny_to_all_but(admins, ADMINISTERING, queue.queue_arn, DENY_ADMINISTERING_SID)
        )

    def admit_reader(self, role_arn: str) -> None:
        self._readers = [role_arn, *self._readers]
        self._reading.add_condition("ArnNotEquals", {"aws:PrincipalArn": self._readers})


def deny_to_all_but(
    exempt: str | list[str], actions: Sequence[str], resource: str, sid: str | None = None
) -> iam.PolicyStatement:
    return iam.PolicyStatement(
        sid=sid,
        effect=iam.Effect.DENY,
        principals=[iam.AnyPrincipal()],
        actions=actions,
        resources=[resource],
        conditions={"ArnNotEquals": {"aws:PrincipalArn": exempt}},
    )


def let_send(queue: sqs.IQueue, senders: Sequence[iam.IPrincipal], **options: Any) -> None:  # noqa: ANN401
    """`options` are those of the statement that this adds to the queue's policy."""
    options.setdefault("actions", ["sqs:SendMessage"])
    queue.add_to_resource_policy(
        iam.PolicyStatement(principals=senders, resources=[queue.queue_arn], **options)
    )


def principals(accounts_and_roles: Sequence[str]) -> list[iam.ArnPrincipal]:
    return [
        iam.AccountPrincipal(each) if each.isdigit() else iam.ArnPrincipal(each)
        for each in accounts_and_roles
    ]


def add_producer_role(
    scope: Construct, queue: sqs.IQueue, producers: Sequence[str]
) -> iam.Role | None:
    """Producers may send as themselves, or assume this role, which can do nothing else."""
    if not producers:
        return None
    let_send(queue, principals(producers), sid="ProducersSend", actions=SENDING)
    statements = [allow(SENDING, [queue.queue_arn]), *key_use(queue)]
    return add_assumable_role(scope, "ProducerRole", producers, statements)


def add_assumable_role(
    scope: Construct,
    construct_id: str,
    trusted: Sequence[str],
    statements: Sequence[iam.PolicyStatement],
) -> iam.Role:
    first, *rest = principals(trusted)
    role = iam.Role(
        scope,
        construct_id,
        description=f"For the queue of the dagbell workflow {scope.node.id}",
        assumed_by=first,
        inline_policies={construct_id: iam.PolicyDocument(statements=statements)},
    )
    # The other principals share one statement, because a trust policy holds only 2048 characters.
    if role.assume_role_policy and rest:
        role.assume_role_policy.add_statements(
            iam.PolicyStatement(actions=["sts:AssumeRole"], principals=rest)
        )
    return role
