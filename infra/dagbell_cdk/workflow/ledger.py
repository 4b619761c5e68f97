"""A workflow's own tables. They hold users' data, so their construct IDs must never change."""

from aws_cdk import aws_dynamodb as dynamodb
from constructs import Construct

from dagbell_cdk.common.storage import KEEP, add_table

# A transaction of puts needs only PutItem. Nothing may update, delete or scan.
LEDGER_ACTIONS = ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:PutItem"]


def add_ledger(scope: Construct) -> dynamodb.Table:
    """Each workflow has a table of its own, so that its role cannot reach another's items."""
    return add_table(
        scope,
        "Ledger",
        removal_policy=KEEP,
        why_no_backup="An older copy of the ledger would be wrong about the runs made since.",
    )


def add_arrivals_table(scope: Construct) -> dynamodb.Table:
    return add_table(
        scope,
        "Arrivals",
        removal_policy=KEEP,
        why_no_backup="It holds only record IDs and times, which expire after 28 days.",
    )
