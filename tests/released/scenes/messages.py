"""Messages in a queue, and dead letters."""

from dagbell import Publisher
from tests.released.stages import TriggerStage, messages_in
from tests.support import events


def unconfirmed_runs(make_trigger):
    """Every kind of message has its run, but Airflow's replies were lost."""
    stage = TriggerStage(make_trigger)
    stage.airflow.lose_reply = lambda request: request.path.endswith("/dagRuns") and request.body
    url = stage.trigger.sqs.create_queue(QueueName="published")["QueueUrl"]
    Publisher(url).publish(["ord_1", 2], event_id="checkout-7f3a")
    for body in (
        *(each["body"] for each in messages_in(url)),
        "ord_3",
        [{"record_id": "ord_4"}],
        events.sns("ord_5"),
        events.eventbridge({"record_id": "ord_6"}),
        events.cloud_event(data="ord_7"),
        events.s3("a+b"),
        events.s3_by_eventbridge("c d"),
        events.dynamodb(id={"N": "8"}),
    ):
        stage.send(body)
    return stage.saved()


def dead_letters(make_trigger):
    """Each has one ID that ran and one that was refused. The second's attributes are folded."""
    stage = TriggerStage(make_trigger, fifo=True, max_ids_per_run=1)
    stage.dag.id_pattern = "^ord_"
    stage.send({"record_ids": ["ord_1", "new_1"]}, group="one", attributes={"trace": b"\x00\xff"})
    ten = {f"theirs-{n}": str(n) for n in range(10)}
    stage.send({"record_ids": ["ord_2", "new_2"]}, group="two", attributes=ten)
    return stage.saved()
