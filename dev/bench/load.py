"""Messages to measure with, and ways to hand them to the function."""

import json
import time
import uuid
from collections.abc import Sequence

import rig
from rig.poller import Poller, Record


def new_ids(count: int) -> list[str]:
    return [f"ord_{uuid.uuid4().hex}" for _ in range(count)]


def body_of(record_id: str) -> str:
    return json.dumps({"record_id": record_id})


def new_bodies(count: int) -> list[str]:
    return [body_of(record_id) for record_id in new_ids(count)]


def as_record(body: str) -> Record:
    """A message as Lambda hands it over, which no queue holds."""
    return {
        "messageId": str(uuid.uuid4()),
        "receiptHandle": "none",
        "body": body,
        "attributes": {
            "SentTimestamp": str(int(time.time() * 1000)),
            "ApproximateReceiveCount": "1",
        },
    }


def seconds_to_settle(function: rig.Function, bodies: Sequence[str]) -> float:
    event = {"Records": [as_record(body) for body in bodies]}
    began = time.perf_counter()
    reply = function.invoke(event)
    seconds = time.perf_counter() - began
    if reply["batchItemFailures"]:
        raise rig.RigError(f"The function deferred messages:\n{function.output()[-2000:]}")
    return seconds


def warm_up(functions: Sequence[rig.Function]) -> None:
    """Each function starts one run, so that it has signed in."""
    for function in functions:
        seconds_to_settle(function, new_bodies(1))


def seconds_to_drain(poller: Poller, count: int) -> float:
    """From the first receive to the last delete, of messages that are already queued."""
    target = len(poller.deleted) + count
    began = time.perf_counter()
    with poller.polling():
        rig.wait_until(
            lambda: len(poller.deleted) >= target,
            what="the queue to drain",
            timeout=300,
            interval=0.02,
        )
        return time.perf_counter() - began
