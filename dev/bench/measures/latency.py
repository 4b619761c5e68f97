"""One message on an idle queue, from its sending to the time at which Airflow creates its run."""

import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from bench.bare_client import BareClient
from bench.comparison import Comparison, round_medians
from bench.load import warm_up
from bench.moments import milliseconds_until
from bench.stage import FLOOR_SECRET, Stage
from rig.poller import poller_for
from rig.queues import Queue

_BUSY_SAMPLES = 20
_QUIET_SAMPLES = 2
# By then the function's count of the backlog and its knowledge of a pause are both out of date.
_QUIET_SECONDS = 31


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    workflow, chance = stage.deployment.workflow("taskless"), random.Random(0)
    queues = {"dagbell": workflow.queue, "floor": stage.floor_queue}
    last_used = dict.fromkeys(queues.values(), 0.0)

    def milliseconds(queue: Queue, quiet: float) -> float:
        # Arrivals at random, or they would fall into step with the loops that they wait for.
        time.sleep(max(last_used[queue] + quiet - time.time(), 0) + chance.uniform(0.2, 0.7))
        created = f"SELECT created_at AS at FROM dag_run WHERE dag_id = '{workflow.dag_id}'"
        taken = milliseconds_until(stage, queue, created)
        last_used[queue] = time.time()
        return taken

    def medians(quiet: float, samples: int) -> dict[str, list[float]]:
        contenders = {name: partial(milliseconds, queue, quiet) for name, queue in queues.items()}
        return round_medians(contenders, rounds, samples)

    with poller_for(stage.aws, stage.deployment, "taskless") as poller, _floor(stage):
        warm_up(poller.functions)
        stage.wait_until_idle(workflow.dag_id)
        with poller.polling():
            results = {
                ("busy", 1.05): medians(0, _BUSY_SAMPLES),
                ("after a quiet spell", 1.33): medians(_QUIET_SECONDS, _QUIET_SAMPLES),
            }
    for (when, at_most), figures in results.items():
        yield Comparison(
            title=f"Publish to run created, {when}",
            unit="ms",
            ours=figures["dagbell"],
            against="the floor",
            theirs=figures["floor"],
            at_most=at_most,
        )


@contextmanager
def _floor(stage: Stage) -> Iterator[None]:
    """A long poll and one POST, with no function between them."""
    sqs, url = stage.aws.client("sqs"), stage.floor_queue.url
    client, stopping = BareClient(stage, "taskless", secret_id=FLOOR_SECRET), threading.Event()

    def relay() -> None:
        while not stopping.is_set():
            for message in sqs.receive_message(QueueUrl=url, WaitTimeSeconds=1).get("Messages", []):
                client.start_run(message["Body"])
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    with ThreadPoolExecutor(1) as thread:
        relaying = thread.submit(relay)
        try:
            yield
        finally:
            stopping.set()
            relaying.result()
