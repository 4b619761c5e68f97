"""The least that a Python function which talks to AWS can do. Lambda's runtime loads this file."""

import boto3

client = boto3.client("sqs")


def handler(_event: object, _context: object) -> dict[str, object]:
    return {"batchItemFailures": []}
