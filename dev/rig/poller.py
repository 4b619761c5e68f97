"""Stands in for Lambda's SQS poller, as the emulator's own stops at ten messages a batch.

It follows the deployed template's mapping. Unlike Lambda's, it gathers one batch at a time.
"""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast

from dagbell.core.batching import batches
from dagbell.sqs.messages import MAX_BATCH_ENTRIES
from dagbell.sqs.queue import Queue
from rig.aws import Aws
from rig.deployment import Deployment
from rig.lambda_runtime import Function, FunctionError
from rig.light_sqs import LightSqs

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

Record = dict[str, Any]
StartFunction = Callable[[], AbstractContextManager[Function]]

MAX_PAYLOAD_BYTES = 6 * 1024 * 1024 - len('{"Records": []}')
_LONG_POLL_SECONDS = 1  # Lambda's is 20, which would only make stopping slow.


class Poller:
    def __init__(
        self,
        sqs: LightSqs,
        queue_url: str,
        mapping: Mapping[str, Any],
        functions: Sequence[Function],
    ) -> None:
        self.functions = functions
        self.busy: set[Function] = set()
        self.deleted: list[str] = []
        self.errors: list[FunctionError] = []
        self._sqs = sqs
        self._queue_url = queue_url
        self._batch_size = mapping["BatchSize"]
        self._window_seconds = mapping.get("MaximumBatchingWindowInSeconds", 0)
        self._is_partial = "ReportBatchItemFailures" in mapping.get("FunctionResponseTypes", [])
        self._received: list[Record] = []
        self._gathering = threading.Lock()
        self._stopping = threading.Event()

    @contextmanager
    def polling(self) -> Iterator[None]:
        self._stopping.clear()
        with ThreadPoolExecutor(len(self.functions)) as threads:
            workers = [threads.submit(self._feed, function) for function in self.functions]
            try:
                yield
            finally:
                self._stopping.set()
                for worker in workers:
                    worker.result()

    def _feed(self, function: Function) -> None:
        while not self._stopping.is_set():
            with self._gathering:
                batch = self._gather()
            if batch:
                self._delete(self._invoke(function, batch))

    def _gather(self) -> list[Record]:
        while not self._received:
            if self._stopping.is_set():
                return []
            self._receive(_LONG_POLL_SECONDS)
        closes_at = time.monotonic() + self._window_seconds
        size = sum(map(payload_bytes, self._received))
        while len(self._received) < self._batch_size and size < MAX_PAYLOAD_BYTES:
            if (seconds_left := closes_at - time.monotonic()) <= 0:
                break
            size += sum(map(payload_bytes, self._receive(math.floor(seconds_left))))
        batch = next(batches(self._received, max_size=MAX_PAYLOAD_BYTES, size=payload_bytes))
        del self._received[: len(batch)]
        return batch

    def _receive(self, wait_seconds: int) -> list[Record]:
        answer = self._sqs.receive_message(
            QueueUrl=self._queue_url,
            MaxNumberOfMessages=min(MAX_BATCH_ENTRIES, self._batch_size - len(self._received)),
            WaitTimeSeconds=min(wait_seconds, _LONG_POLL_SECONDS),
            MessageSystemAttributeNames=["All"],
            MessageAttributeNames=["All"],
        )
        records = [_as_record(message) for message in answer.get("Messages", [])]
        self._received += records
        if not records and not wait_seconds:
            self._stopping.wait(0.05)  # SQS cannot wait for less than a second.
        return records

    def _invoke(self, function: Function, batch: list[Record]) -> list[Record]:
        """Returns the records to delete. The others come back when their visibility ends."""
        self.busy.add(function)
        try:
            reply = function.invoke({"Records": batch})
        except FunctionError as error:
            self.errors.append(error)
            return []
        finally:
            self.busy.discard(function)
        failures = reply["batchItemFailures"] if self._is_partial else []
        failed = {failure["itemIdentifier"] for failure in failures}
        if not failed <= {record["messageId"] for record in batch}:
            return []  # To Lambda, an unknown ID fails the whole batch.
        return [record for record in batch if record["messageId"] not in failed]

    def _delete(self, records: list[Record]) -> None:
        receipts = {each["messageId"]: each["receiptHandle"] for each in records}
        kept = Queue(cast("SQSClient", self._sqs), self._queue_url).delete(receipts)
        self.deleted.extend(receipts.keys() - kept.keys())


def payload_bytes(record: Record) -> int:
    return len(json.dumps(record)) + len(", ")


def _as_record(message: Mapping[str, Any]) -> Record:
    return {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message["Attributes"],
        "messageAttributes": {
            name: {
                "dataType": attribute["DataType"],
                "stringValue": attribute.get("StringValue"),
                "binaryValue": attribute.get("BinaryValue", ""),
            }
            for name, attribute in message.get("MessageAttributes", {}).items()
        },
        "eventSource": "aws:sqs",
    }


@contextmanager
def poller_for(
    aws: Aws,
    deployment: Deployment,
    key: str,
    other_code: StartFunction | None = None,
) -> Iterator[Poller]:
    """Takes a workflow over from the emulator. Messages flow during `with poller.polling()`."""
    workflow, mapping = deployment.workflow(key), deployment.mapping_properties(key)
    with ExitStack() as stack:
        stack.enter_context(workflow.not_polling())
        functions = [
            stack.enter_context(other_code() if other_code else deployment.running_function(key))
            for _ in range(mapping["ScalingConfig"]["MaximumConcurrency"])
        ]
        yield Poller(LightSqs(aws.endpoint), workflow.queue.url, mapping, functions)
