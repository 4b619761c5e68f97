"""How resources that hold data are created and kept."""

from collections.abc import Sequence

from aws_cdk import RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from constructs import Construct

from dagbell.contract.tables import EXPIRY, KEY
from dagbell_cdk.common.access import deny_to_all_but
from dagbell_cdk.common.house_rules import acknowledge

# The resource stays when it leaves the stack, but a failed first deployment still removes it.
KEEP = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
TABLE_WRITES = (
    *("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem"),
    *("PartiQLInsert", "PartiQLUpdate", "PartiQLDelete"),
)


def add_table(
    scope: Construct, construct_id: str, *, removal_policy: RemovalPolicy, why_no_backup: str
) -> dynamodb.Table:
    """Add a table with a generated name, so that it never clashes with a retained one."""
    table = dynamodb.Table(
        scope,
        construct_id,
        partition_key=dynamodb.Attribute(name=KEY, type=dynamodb.AttributeType.STRING),
        billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
        time_to_live_attribute=EXPIRY,
        removal_policy=removal_policy,
    )
    acknowledge(table, "DDB3", why_no_backup)
    return table


def reserve_table(table: dynamodb.Table, actions: Sequence[str], exempt: str | list[str]) -> None:
    """A table's policy cannot refer to the table's own ARN. There, "*" is it with its indexes."""
    denied = [f"dynamodb:{each}" for each in actions]
    table.add_to_resource_policy(deny_to_all_but(exempt, denied, "*"))
