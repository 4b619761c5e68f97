"""A function on moto whose whole state can be saved as JSON, and taken up by another version."""

import base64
import json
from dataclasses import replace
from datetime import datetime

import boto3
from moto.sqs.models import sqs_backends

from tests.support.gateway import Desk

START = 1_790_000_000.5
WAKE_UPS = "arn:aws:sqs:us-east-1:123456789012:acme-orders-wake-ups"
# What moto knows of a message that a client cannot set.
_IDENTITY = ("id", "receipt_handle")


class TriggerStage:
    """`waiting` holds the messages and wake-ups that SQS would deliver again."""

    def __init__(self, make_trigger, **settings):
        self._settings = settings
        self.trigger = _trigger_with(make_trigger, **settings)
        _name_delivery(self.trigger, settings)
        self.airflow, self.clock = self.trigger.airflow, self.trigger.clock
        self.dag = self.airflow.dags["process_orders"]
        self.dag.clock, self.clock.now = self.clock, START
        self.waiting = []

    @classmethod
    def restored(cls, make_trigger, saved):
        stage = cls(make_trigger, **saved["settings"])
        stage.clock.now = saved["now"]
        put_items(saved["items"])
        for record in saved["waiting"]:
            receipt = stage.trigger.message("")["receiptHandle"]
            stage.waiting.append(record | {"receiptHandle": receipt})
        for run in saved["runs"]:
            date = run.get("logical_date") and datetime.fromisoformat(run["logical_date"])
            stage.dag.add_run(run["dag_run_id"], run["conf"], date)
            stage.dag.set_state(run["dag_run_id"], run.get("state", "queued")).update(run)
        return stage

    def saved(self):
        return {
            "settings": self._settings,
            "now": self.clock.now,
            "items": all_items(),
            "waiting": [record | {"receiptHandle": ""} for record in self.waiting],
            "dead_letters": messages_in(self.trigger.settings.dead_letter_queue_url),
            "runs": list(self.dag.runs.values()),
        }

    def send(self, *bodies, **options):
        """Delivers new messages as one batch, and returns them all."""
        records = [self.trigger.message(body, **options) for body in bodies]
        self.waiting += self._deliver(records)
        return records

    def redeliver(self, after_seconds=0):
        """Delivers all that waits, due or not, and returns how many still wait."""
        self.clock.now += after_seconds
        wake_ups = [each for each in self.waiting if "eventSourceARN" in each]
        messages = [each for each in self.waiting if each not in wake_ups]
        self.waiting = []
        for batch in filter(None, [messages, wake_ups]):
            self.waiting += self._deliver(batch)
        return len(self.waiting)

    def collect_wake_ups(self):
        url = self._settings.get("shaping", {}).get("gathering") and WAKE_UPS.rpartition(":")[2]
        while url and (found := self.trigger.sqs.receive_message(QueueUrl=url).get("Messages")):
            record = self.trigger.message(found[0]["Body"])
            self.waiting.append(record | {"eventSourceARN": WAKE_UPS})

    def _deliver(self, records):
        """Each batch goes to a new function, so that only what is stored carries over."""
        staying = self.trigger.invoke(*records, function=self.trigger.another_function())
        self.collect_wake_ups()
        return staying


def _trigger_with(make_trigger, shaping=None, **settings):
    # ruff: noqa: PLC0415 - 0.1.0 has neither shaping nor gathering.
    if not shaping:
        return make_trigger(**settings)
    from dagbell.reading.shaping import Gathering, Shaping
    from tests.support.gathering import Gathers

    if "gathering" not in shaping:
        return make_trigger(shaping=Shaping(**shaping), **settings)
    rules = Shaping(**shaping | {"gathering": Gathering(**shaping["gathering"])})
    return Gathers(make_trigger, rules, **settings).trigger


def _name_delivery(trigger, settings):
    """Up to 0.2.0, the way of delivery followed from the other settings."""
    if "delivery" not in trigger.settings.__dataclass_fields__:
        return
    if "arrivals_table" in settings:
        trigger.settings = replace(trigger.settings, delivery="arrivals")
    elif trigger.settings.shaping.gathering:
        trigger.settings = replace(trigger.settings, delivery="gathered")
    trigger.function = trigger.another_function()


def saved_desk(desk, **answers):
    """`answers` are what the gateway's callers had been told."""
    return {
        "now": desk.clock.now,
        "items": all_items(),
        "queued": messages_in(desk.queue),
        "dead_letters": messages_in(desk.dlq),
        "trail": desk.trail(),
        "answers": answers,
    }


def restored_desk(saved, **options):
    desk = Desk(**options)
    put_items(saved["items"])
    put_messages(desk.queue, saved.get("queued", []))
    put_messages(desk.dlq, saved["dead_letters"])
    if lines := [json.dumps(record) for record in saved.get("trail", [])]:
        stream = {"logGroupName": "trail", "logStreamName": "released"}
        now = int(desk.clock.now * 1000)
        desk.logs.create_log_stream(**stream)
        desk.logs.put_log_events(
            **stream, logEvents=[{"timestamp": now, "message": line} for line in lines]
        )
    desk.clock.now = saved["now"]
    return desk


def all_items():
    dynamodb = boto3.client("dynamodb")
    return [
        {"table": table, "item": item}
        for table in dynamodb.list_tables()["TableNames"]
        for item in dynamodb.scan(TableName=table)["Items"]
    ]


def put_items(items):
    dynamodb = boto3.client("dynamodb")
    for each in items:
        dynamodb.put_item(TableName=each["table"], Item=each["item"])


def messages_in(queue):
    """Also those that are hidden, and without receiving any."""
    return [
        {name: getattr(message, name) for name in _IDENTITY}
        | {
            "body": message.body,
            "attributes": {k: _printable(v) for k, v in message.message_attributes.items()},
            "group": message.group_id,
            "is_hidden": not message.visible,
        }
        for message in _held_by_moto(queue)
    ]


def put_messages(queue, messages):
    """They keep their IDs and receipts, which plans and sweeps hold."""
    sqs = boto3.client("sqs")
    for saved in messages:
        fifo = {"MessageGroupId": saved["group"], "MessageDeduplicationId": saved["id"]}
        sqs.send_message(
            QueueUrl=queue,
            MessageBody=saved["body"],
            MessageAttributes={name: _sendable(v) for name, v in saved["attributes"].items()},
            **(fifo if queue.endswith(".fifo") else {}),
        )
        message = _held_by_moto(queue)[-1]
        vars(message).update({name: saved[name] for name in _IDENTITY})
        if saved["is_hidden"]:
            message.change_visibility(900)


def _held_by_moto(queue):
    queues = sqs_backends["123456789012"]["us-east-1"].queues
    return queues[queue.rpartition("/")[2]]._messages  # noqa: SLF001


def _printable(attribute):
    return {
        key: base64.b64encode(value).decode() if key == "BinaryValue" else value
        for key, value in attribute.items()
    }


def _sendable(attribute):
    return {
        key: base64.b64decode(value) if key == "BinaryValue" else value
        for key, value in attribute.items()
    }
