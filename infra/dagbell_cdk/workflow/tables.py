"""A workflow's tables. The construct IDs of those that hold users' data must never change."""

from functools import partial

from aws_cdk import RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from constructs import Construct

from dagbell.contract.names import WorkflowNames
from dagbell.contract.tables import notes_prefix
from dagbell_cdk.common.access import allow
from dagbell_cdk.common.own_stack import once
from dagbell_cdk.common.storage import KEEP, add_table

# A transaction of puts needs only PutItem. Nothing may update, delete or scan.
_READING_AND_WRITING = ["dynamodb:BatchGetItem", "dynamodb:PutItem"]


def add_ledger(scope: Construct) -> dynamodb.Table:
    """Each workflow has a table of its own, so that its role cannot reach another's items."""
    return add_table(
        scope,
        "Ledger",
        removal_policy=KEEP,
        why_no_backup="An older copy of the ledger would be wrong about the runs made since.",
    )


def allow_ledger(table: dynamodb.Table, *, for_packs: bool) -> iam.PolicyStatement:
    packing = ["dynamodb:GetItem", "dynamodb:PartiQLInsert"] if for_packs else []
    return allow([*packing, *_READING_AND_WRITING], [table.table_arn])


def add_arrivals_table(scope: Construct) -> dynamodb.Table:
    return add_table(
        scope,
        "Arrivals",
        removal_policy=RemovalPolicy.RETAIN,  # Even by a rollback, as the messages are gone.
        why_no_backup="It holds only record IDs and times, which expire after 28 days.",
    )


def notes_table(stack: Stack) -> dynamodb.Table:
    """A stack's workflows share one, because a full stack has no room for a table each."""
    make = partial(
        add_table,
        removal_policy=RemovalPolicy.DESTROY,
        why_no_backup="Without a note, a function only repeats calls that it has already made.",
    )
    return once(stack, "DagbellNotes", make)


def allow_own_notes(table: dynamodb.Table, names: WorkflowNames) -> iam.PolicyStatement:
    own_keys = [notes_prefix(names.name, names.workflow) + "*"]
    return iam.PolicyStatement(
        actions=_READING_AND_WRITING,
        resources=[table.table_arn],
        conditions={"ForAllValues:StringLike": {"dynamodb:LeadingKeys": own_keys}},
    )
