"""What a function needs around it to make its AWS calls in this process, on moto."""

import json
from unittest.mock import create_autospec

import boto3

from dagbell.outbox.leases import Health, Lease, Leases, Row


def create_on_moto(account):
    """The queues, tables, topics and log groups of a template, without their policies."""
    sqs, dynamodb, sns, logs = map(boto3.client, ("sqs", "dynamodb", "sns", "logs"))
    for queue in account.all_of("SQS::Queue"):
        name = queue.properties["QueueName"]
        sqs.create_queue(
            QueueName=name, Attributes={"FifoQueue": "true"} if name.endswith(".fifo") else {}
        )
    for table in account.all_of("DynamoDB::Table"):
        shape = ("KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes", "BillingMode")
        given = {key: table.properties[key] for key in shape if key in table.properties}
        dynamodb.create_table(TableName=table.name, **given)
    for topic in account.all_of("SNS::Topic"):
        sns.create_topic(Name=topic.arn.rpartition(":")[2])
    for group in account.all_of("Logs::LogGroup"):
        logs.create_log_group(logGroupName=group.name)


def fill_outbox(monkeypatch, workflows):
    """The relay then finds a row for each workflow, without Spanner."""
    rows = [Row(key, f"row-{key}", 1, json.dumps({"record_id": "ord_1"})) for key in workflows]
    leases = create_autospec(Leases, instance=True)
    leases.due_shards.side_effect = [[0], []]
    leases.claim.return_value = Lease("lease", 0, rows)
    leases.settle.return_value = len(rows)
    leases.health.return_value = Health(0, 0, 0)
    monkeypatch.setattr("dagbell.outbox.worker.Database", lambda *_, **__: None)
    monkeypatch.setattr("dagbell.outbox.worker.Leases", lambda *_: leases)
