"""A CloudFormation custom resource that makes dead letters of the windows when `gather` goes.

Nothing would close them after that. As dead letters they ring an alarm, and a redrive runs them.
"""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import boto3

from dagbell.contract.cloudformation import answer_after
from dagbell.core.batching import batches
from dagbell.core.errors import DagbellError
from dagbell.core.reasons import Reject
from dagbell.core.timing import Deadline
from dagbell.sqs.messages import MAX_BATCH_ENTRIES
from dagbell.sqs.queue import Queue
from dagbell.trigger.common.dynamodb import Table
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.window import State, Window, ended, letter_of, refused

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

_SECONDS_KEPT_FOR_THE_ANSWER = 30
_THREADS = 10  # A client of boto3's keeps this many connections.
_MAY_HAVE_RUN = "before you do, check that Airflow has no run with this event's ID"


def dead_letter_windows(ledger: WindowLedger, dead_letters: Queue) -> None:
    """It can be repeated after a failure, as CloudFormation does."""
    unfinished = (window for window, _ in ledger.unfinished())
    with ThreadPoolExecutor(_THREADS) as pool:
        # The pool would otherwise read every window into memory before it began.
        for many in batches(unfinished, max_count=_THREADS * MAX_BATCH_ENTRIES):
            shares = batches(many, max_count=MAX_BATCH_ENTRIES)
            list(pool.map(partial(_dead_letter, ledger, dead_letters), shares))


def _dead_letter(ledger: WindowLedger, dead_letters: Queue, some: Sequence[Window]) -> None:
    windows = [ledger.change(window, _given_up) for window in some]
    letters = {each.name: letter_of(each) for each in windows if each.state is State.REFUSED}
    if unsent := dead_letters.send(letters):
        raise DagbellError(f"The dead-letter queue refused {len(unsent)} of the open windows.")
    for window in windows:
        ledger.change(window, partial(ended, run_id=window.run_id))


def _given_up(window: Window) -> Window:
    detail = _MAY_HAVE_RUN if window.state is State.CLOSED else None
    return refused(window, Reject.GATHERING_CHANGED, detail, now=0)


def handler(event: Mapping[str, Any], context: "LambdaContext") -> None:
    table, url = (event["ResourceProperties"][key] for key in ("Table", "DeadLetterQueueUrl"))

    def work() -> None:
        if event["RequestType"] == "Delete":
            deadline = Deadline(time.time)
            seconds_left = context.get_remaining_time_in_millis() / 1000
            deadline.set(seconds_left - _SECONDS_KEPT_FOR_THE_ANSWER)
            dynamodb = boto3.client("dynamodb")
            ledger = WindowLedger(Table(lambda: dynamodb, table, deadline, time.time))
            dead_letter_windows(ledger, Queue(boto3.client("sqs"), url))

    answer_after(work, event, physical_id=table)
