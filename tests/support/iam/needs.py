"""What IAM checks when AWS is called: the actions, the resources and the condition keys.

This describes AWS, after its Service Authorization Reference, and knows none of dagbell's grants.
"""

import re
from dataclasses import dataclass, field

from dagbell.contract.tables import KEY

_RENAMED = {
    "sqs:SendMessageBatch": "sqs:SendMessage",
    "sqs:DeleteMessageBatch": "sqs:DeleteMessage",
    "sqs:ChangeMessageVisibilityBatch": "sqs:ChangeMessageVisibility",
    "sns:PublishBatch": "sns:Publish",
    "s3:GetBucketNotificationConfiguration": "s3:GetBucketNotification",
    "s3:PutBucketNotificationConfiguration": "s3:PutBucketNotification",
    "s3:ListObjectsV2": "s3:ListBucket",
    "lambda:Invoke": "lambda:InvokeFunction",
    "mwaa:CreateWebLoginToken": "airflow:CreateWebLoginToken",
}
_NEEDING_NOTHING = {"sts:GetCallerIdentity"}


class UnknownCallError(AssertionError):
    pass


@dataclass(frozen=True)
class Call:
    service: str
    region: str
    operation: str
    request: dict


@dataclass(frozen=True)
class Need:
    action: str
    resource: str
    context: dict = field(default_factory=dict)


def actions_of(call):
    """For a call whose resources do not matter."""
    action = f"{call.service}:{call.operation}"
    return set() if action in _NEEDING_NOTHING else {_RENAMED.get(action, action)}


def needs_of(call, account):
    prefix = f"arn:aws:{call.service}:{call.region}:{account}:"
    if call.service == "dynamodb":
        return list(_needs_in_dynamodb(call, f"{prefix}table/"))
    return [Need(action, _resource_of(call, prefix)) for action in actions_of(call)]


def _resource_of(call, prefix):  # noqa: C901, PLR0911
    match call.service, call.request:
        case "sqs", {"QueueUrl": queue} | {"QueueName": queue}:
            return prefix + queue.rpartition("/")[2]
        case "sns", {"TopicArn": topic}:
            return topic
        case "events", {"Name": rule, "EventBusName": bus}:
            return f"{prefix}rule/{bus}/{rule}".replace("/default/", "/")
        case "cloudformation", {"StackName": stack}:
            return f"{prefix}stack/{stack}/0123abcd"
        case "s3", {"Bucket": bucket, **rest} if "Key" not in rest:
            return f"arn:aws:s3:::{bucket}"
        case "logs", {"logGroupName": group, "logStreamName": stream}:
            return f"{prefix}log-group:{group}:log-stream:{stream}"
        case "logs", {"logGroupName": group}:
            return f"{prefix}log-group:{group}:log-stream:"
        case "secretsmanager", {"SecretId": secret} if re.fullmatch(r"arn:.*-\w{6}", secret):
            return secret
        case "secretsmanager", {"SecretId": secret}:  # AWS adds six random characters to a name.
            return f"{prefix}secret:{secret.rpartition(':secret:')[2]}-AbC123"
        case "mwaa", {"Name": environment}:  # MWAA takes whichever Airflow role the caller has.
            return f"{prefix.replace('mwaa', 'airflow')}role/{environment}/*"
    raise _unknown(call)


def _needs_in_dynamodb(call, prefix):
    def need(action, table, items):
        keys = sorted({value for item in items for value in item[KEY].values()})
        return Need(f"dynamodb:{action}", prefix + table, {"dynamodb:LeadingKeys": keys})

    match call.operation, call.request:
        case "TransactWriteItems" | "TransactGetItems", {"TransactItems": steps}:
            # No action stands for a transaction. Each step needs its own, such as PutItem.
            for kind, step in (pair for each in steps for pair in each.items()):
                yield need(f"{kind}Item", step["TableName"], [step.get("Item") or step["Key"]])
        case "BatchExecuteStatement", {"Statements": statements}:
            # No action stands for a batch of statements either.
            yield from (need(*_parts_of(each)) for each in statements)
        case "BatchGetItem", {"RequestItems": tables}:
            for table, wanted in tables.items():
                yield need("BatchGetItem", table, wanted["Keys"])
        case action, {"TableName": table, "Item": item} | {"TableName": table, "Key": item}:
            yield need(action, table, [item])
        case "Scan", {"TableName": table, "IndexName": index}:
            yield Need("dynamodb:Scan", f"{prefix}{table}/index/{index}")
        case "Scan", {"TableName": table}:
            yield Need("dynamodb:Scan", prefix + table)
        case _:
            raise _unknown(call)


def _parts_of(statement):
    text = statement["Statement"]
    table, *fields = re.findall(r"""['"](.+?)['"]""", text)
    item = dict(zip(fields, statement["Parameters"], strict=True))
    return f"PartiQL{text.split()[0].title()}", table, [item]


def _unknown(call):
    return UnknownCallError(
        f"Nothing says what IAM checks for {call.service}'s {call.operation}. Add it to {__name__}."
    )
