"""The table in which triggers note how far they have got, so that a retry can resume.

A stack's workflows share one, because a full stack has no room for a table each.
"""

from functools import partial

from aws_cdk import RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam

from dagbell.contract.names import WorkflowNames
from dagbell.contract.tables import notes_prefix
from dagbell_cdk.common.singletons import once
from dagbell_cdk.common.storage import add_table


def notes_table(stack: Stack) -> dynamodb.Table:
    make = partial(
        add_table,
        removal_policy=RemovalPolicy.DESTROY,
        why_no_backup="Without a note, a function only repeats calls that it has already made.",
    )
    return once(stack, "DagbellNotes", make)


def allow_own_notes(table: dynamodb.Table, names: WorkflowNames) -> iam.PolicyStatement:
    own_keys = [notes_prefix(names.name, names.workflow) + "*"]
    return iam.PolicyStatement(
        actions=["dynamodb:BatchGetItem", "dynamodb:PutItem"],
        resources=[table.table_arn],
        conditions={"ForAllValues:StringLike": {"dynamodb:LeadingKeys": own_keys}},
    )
