"""A gathering trigger on moto, whose wake-ups come when a test says, and steps for simulations."""

import json

import boto3

from dagbell_cli.trying.in_memory import create_queue, create_table

WAKE_UP_ARN = "arn:aws:sqs:us-east-1:123456789012:acme-orders-wake-ups"


class Gathers:
    def __init__(self, make_trigger, shaping, **settings):
        url = create_queue("acme-orders-wake-ups")
        self.trigger = make_trigger(
            delivery="gathered",
            shaping=shaping,
            windows_table=create_table("windows", of_windows=True),
            wake_up_queue_url=url,
            **settings,
        )
        self._url = url
        self._staying = []
        # moto would hold them back by the real clock.
        self.trigger.on_aws("provide-client-params.sqs.SendMessageBatch", _without_delays)

    def wake(self):
        """Delivers every wake-up, due or not, and returns those that stay."""
        trigger = self.trigger
        while found := trigger.sqs.receive_message(QueueUrl=self._url).get("Messages"):
            record = trigger.message(found[0]["Body"]) | {"eventSourceARN": WAKE_UP_ARN}
            self._staying.append(record)
        self._staying = trigger.invoke(*self._staying)
        return self._staying

    def items(self):
        return boto3.client("dynamodb").scan(TableName="windows")["Items"]


def _without_delays(params, **_):
    for entry in params["Entries"]:
        entry.pop("DelaySeconds", None)


def send_list(world, record_ids):
    world.queue.send(json.dumps([{"record_id": each} for each in record_ids]))


def finish(world):
    world.work_off(6 * 3600)
    assert not world.has_work
