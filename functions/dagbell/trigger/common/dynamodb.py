"""The calls to DynamoDB that the ways of delivery share. Every read is consistent."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dagbell.contract.tables import EXPIRY, KEY
from dagbell.core.batching import batches
from dagbell.core.deferrals import Defer, DeferError
from dagbell.core.errors import AWS_ERRORS, error_code
from dagbell.core.timing import Deadline

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Item = dict[str, Any]
Condition = Mapping[str, Any]

ITEMS_PER_REQUEST = 100
TRIES = 3
CLAIM_LIFE = 29 * 86_400  # A message can spend 14 days in each queue.
# What a claim points to must outlive it, and DynamoDB can be days late in expiring the claim.
HOLDER_LIFE = CLAIM_LIFE + 7 * 86_400
IF_ABSENT: Condition = {
    "ConditionExpression": "attribute_not_exists(#key)",
    "ExpressionAttributeNames": {"#key": KEY},
}

_UNHARMED = "None"
_RACES = {"ConditionalCheckFailed", "TransactionConflict"}


def if_still(attribute: str, value: Mapping[str, str]) -> Condition:
    return {
        "ConditionExpression": "#attribute = :value",
        "ExpressionAttributeNames": {"#attribute": attribute},
        "ExpressionAttributeValues": {":value": value},
    }


@contextmanager
def calling_dynamodb(deadline: Deadline) -> Iterator[None]:
    if deadline.seconds_left <= 0:
        raise DeferError(Defer.OUT_OF_TIME)
    try:
        yield
    except AWS_ERRORS as error:
        raise DeferError(Defer.LEDGER_UNAVAILABLE, error_code(error)) from None


class Table:
    """Each call raises `DeferError` if it fails, or if the invocation's time is up."""

    def __init__(
        self, client: "DynamoDBClient", table: str, deadline: Deadline, clock: Callable[[], float]
    ) -> None:
        self._client = client
        self._table = table
        self._deadline = deadline
        self._clock = clock

    def _item(self, key: str, life: int, **fields: object) -> Item:
        return {KEY: {"S": key}, EXPIRY: {"N": str(int(self._clock()) + life)}, **fields}

    def _get(self, key: str) -> Item | None:
        with calling_dynamodb(self._deadline):
            found = self._client.get_item(
                TableName=self._table, Key={KEY: {"S": key}}, ConsistentRead=True
            )
        return found.get("Item")

    def _get_many(self, prefix: str, names: Iterable[str]) -> dict[str, Item]:
        """The items that exist, by what follows the prefix in their keys."""
        return {
            item[KEY]["S"].removeprefix(prefix): item
            for some in batches(dict.fromkeys(names), max_count=ITEMS_PER_REQUEST)
            for item in self._get_together([prefix + name for name in some])
        }

    def _get_together(self, keys: Sequence[str]) -> Iterator[Item]:
        wanted: Any = {
            self._table: {"Keys": [{KEY: {"S": key}} for key in keys], "ConsistentRead": True}
        }
        tries_in_vain = 0
        while tries_in_vain < TRIES:  # Large items come a megabyte at a time.
            with calling_dynamodb(self._deadline):
                response = self._client.batch_get_item(RequestItems=wanted)
            items = response["Responses"].get(self._table, [])
            tries_in_vain += not items
            yield from items
            if not (wanted := response.get("UnprocessedKeys")):
                return
        raise DeferError(Defer.LEDGER_UNAVAILABLE, "UnprocessedKeys")

    def _put_together(self, puts: Sequence[tuple[Item, Condition]]) -> set[int]:
        """Write all the items or none. Returns the places of those that lost a race."""
        request: list[Any] = [
            {"Put": {"TableName": self._table, "Item": item, **condition}}
            for item, condition in puts
        ]
        with calling_dynamodb(self._deadline):
            try:
                self._client.transact_write_items(TransactItems=request)
            except self._client.exceptions.TransactionCanceledException as error:
                codes = [each.get("Code") for each in error.response.get("CancellationReasons", [])]
                lost = {place for place, code in enumerate(codes) if code in _RACES}
                if not lost or set(codes) - {_UNHARMED, *_RACES}:
                    raise
                return lost
        return set()
