"""The envelopes that AWS and others put around events, cut down to what matters."""

import base64
import json


def in_base64(value):
    text = value if isinstance(value, str | bytes) else json.dumps(value)
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


def sns(message, message_id="sns-1"):
    text = message if isinstance(message, str) else json.dumps(message)
    topic = "arn:aws:sns:us-east-1:123456789012:orders"
    return {"Type": "Notification", "MessageId": message_id, "TopicArn": topic, "Message": text}


def eventbridge(detail, event_id="eb-1", source="shop", kind="Order Placed"):
    return {"version": "0", "id": event_id, "source": source, "detail-type": kind, "detail": detail}


def cloud_event(event_id="ce-1", source="/shop", **content):
    return {
        "specversion": "1.0",
        "type": "order.placed",
        "id": event_id,
        "source": source,
        **content,
    }


def s3_record(key, action="ObjectCreated:Put", **item):
    item = {"key": key, "size": 1, "sequencer": "0A"} | item
    return {
        "eventSource": "aws:s3",
        "eventName": action,
        "s3": {"bucket": {"name": "bucket"}, "object": item},
    }


def s3(*keys):
    return {"Records": [s3_record(key) for key in keys]}


def s3_by_eventbridge(key, event_id="eb-1", **item):
    detail = {"bucket": {"name": "bucket"}, "object": {"key": key, "sequencer": "0A"} | item}
    return eventbridge(detail, event_id, "aws.s3", "Object Created")


def dynamodb(event_id="ddb-1", action="INSERT", **keys):
    change = {"Keys": keys, "NewImage": {"email": {"S": "ann@example.com"}}}
    return {
        "eventSource": "aws:dynamodb",
        "eventID": event_id,
        "eventName": action,
        "dynamodb": change,
    }


def kafka(value, key="ord_1", offset=9):
    place = {"topic": "t", "partition": 0, "offset": offset}
    content = None if value is None else in_base64(value)
    return {"eventSource": "aws:kafka", **place, "key": in_base64(key), "value": content}


def kinesis(data):
    place = {"eventID": "shard-0:49", "partitionKey": "ord_7"}
    return {"eventSource": "aws:kinesis", **place, "data": in_base64(data)}


def sqs_record(body, **attributes):
    return {
        "eventSource": "aws:sqs",
        "messageId": "sqs-1",
        "body": body if isinstance(body, str) else json.dumps(body),
        "messageAttributes": {
            name: {"dataType": "String", "stringValue": text} for name, text in attributes.items()
        },
    }


def row_change(operation, row_id, position=154):
    row = {"id": row_id, "email": "ann@example.com"}
    source = {"file": "bin.3", "pos": position, "query": "UPDATE t SET email = 'ann@example.com'"}
    return {"op": operation, "after": None if operation == "d" else row, "source": source}


S3_TEST = {"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "bucket"}
S3_POINTER = [
    "software.amazon.payloadoffloading.PayloadS3Pointer",
    {"s3BucketName": "b", "s3Key": "k"},
]
