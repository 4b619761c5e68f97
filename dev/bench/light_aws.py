"""The least that can stand for SQS, Lambda's pollers and DynamoDB while a backlog drains.

It keeps the limits that shape a contest: ten messages a receive, 25 inserts a request, 400 kB an
item, and 6 MB an invocation with records of their real size. It knows no failure or redelivery.
Only DynamoDB has a network's delay, so that dagbell pays for the calls which no rival makes.
"""

import hashlib
import json
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

import rig
from dagbell.contract.tables import KEY
from dagbell.core.batching import batches
from fakes.aws import Json
from fakes.dynamodb_table import size_of
from fakes.server import Request, Response
from rig.poller import MAX_PAYLOAD_BYTES, Record, payload_bytes

_SECONDS_A_CALL_TO_DYNAMODB = 0.01
_RECEIPT = "A" * 412  # As long as SQS's own.
_MAX_RECEIVED, _MAX_INSERTS, _MAX_ITEM_BYTES = 10, 25, 400 * 1024


class LightAws:
    def __init__(self) -> None:
        self.first_taken_at: float | None = None
        self._records: deque[Record] = deque()
        self._keys: set[str] = set()

    def fill(self, bodies: Iterable[str]) -> None:
        self.first_taken_at = None
        self._records = deque(map(_record_of, bodies))

    def invocations(self, batch_size: int) -> list[bytes]:
        """They are made beforehand, as Lambda's pollers take none of anyone's CPU."""
        full = batches(
            self._records, max_count=batch_size, max_size=MAX_PAYLOAD_BYTES, size=payload_bytes
        )
        return [json.dumps({"Records": each}).encode() for each in full]

    def answer(self, request: Request) -> Response:
        service, _, operation = request.headers["X-Amz-Target"].partition(".")
        if service.startswith("DynamoDB"):
            time.sleep(_SECONDS_A_CALL_TO_DYNAMODB)
        match operation, request.json():
            case "ReceiveMessage", {"MaxNumberOfMessages": most} if most <= _MAX_RECEIVED:
                return Response(HTTPStatus.OK, {"Messages": list(self._receive(most))})
            case "DeleteMessageBatch", {"Entries": entries}:
                return Response(HTTPStatus.OK, {"Successful": [{"Id": e["Id"]} for e in entries]})
            case "BatchExecuteStatement", {"Statements": some} if len(some) <= _MAX_INSERTS:
                replies = [self._insert(each["Parameters"][0]["S"]) for each in some]
                return Response(HTTPStatus.OK, {"Responses": replies})
            case "PutItem", {"Item": item} if size_of(item) <= _MAX_ITEM_BYTES:
                self._keys.add(item[KEY]["S"])
                return Response(HTTPStatus.OK, {})
            case "BatchGetItem", {"RequestItems": tables} if not any(
                key[KEY]["S"] in self._keys for each in tables.values() for key in each["Keys"]
            ):
                return Response(HTTPStatus.OK, {"Responses": {}})
        return Response(HTTPStatus.BAD_REQUEST, {"__type": "NotPartOfTheContest"})

    def _receive(self, most: int) -> Iterator[Json]:
        self.first_taken_at = self.first_taken_at or time.time()
        with suppress(IndexError):
            for _ in range(most):
                record = self._records.popleft()
                yield {
                    "MessageId": record["messageId"],
                    "ReceiptHandle": record["receiptHandle"],
                    "MD5OfBody": record["md5OfBody"],
                    "Body": record["body"],
                }

    def _insert(self, key: str) -> Json:
        if key in self._keys:
            return {"Error": {"Code": "DuplicateItem"}}
        self._keys.add(key)
        return {"TableName": "ledger"}


def feed(functions: Sequence[rig.Function], invocations: Iterable[bytes]) -> None:
    waiting = deque(invocations)

    def keep_busy(function: rig.Function) -> None:
        with suppress(IndexError):  # None is left.
            while invocation := waiting.popleft():
                if function.invoke(invocation)["batchItemFailures"]:
                    raise rig.RigError(f"Messages were deferred:\n{function.output()[-2000:]}")

    with ThreadPoolExecutor(len(functions)) as threads:
        list(threads.map(keep_busy, functions))


def _record_of(body: str) -> Record:
    now = str(int(time.time() * 1000))
    return {
        "messageId": str(uuid.uuid4()),
        "receiptHandle": _RECEIPT,
        "body": body,
        "attributes": {
            "ApproximateReceiveCount": "1",
            "SentTimestamp": now,
            "SenderId": "A" * 21,
            "ApproximateFirstReceiveTimestamp": now,
        },
        "messageAttributes": {},
        "md5OfBody": hashlib.md5(body.encode()).hexdigest(),
        "eventSource": "aws:sqs",
        "eventSourceARN": "arn:aws:sqs:us-east-1:123456789012:bench",
        "awsRegion": "us-east-1",
    }
