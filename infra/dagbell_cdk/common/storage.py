"""How resources that hold data are created and kept."""

from aws_cdk import Acknowledgment, RemovalPolicy, Validations
from aws_cdk import aws_dynamodb as dynamodb
from constructs import Construct

from dagbell.contract.tables import EXPIRY, KEY

# The resource stays when it leaves the stack, but a failed first deployment still removes it.
KEEP = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE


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
    Validations.of(table).acknowledge(Acknowledgment(id="AwsSolutions-DDB3", reason=why_no_backup))
    return table
