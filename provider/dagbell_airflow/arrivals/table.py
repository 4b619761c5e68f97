"""Asks a workflow's table of arrivals which records have not come yet. It changes nothing there."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from botocore import exceptions

from dagbell.contract.tables import ARRIVED_AT, EXPIRY, KEY, arrival_key
from dagbell.core.batching import batches
from dagbell.core.errors import DagbellError, error_code

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Look = Callable[[Sequence[str], float | None], list[str]]  # `missing_ids`, for one table.

_MAX_KEYS = 100  # DynamoDB's limit for one request.
_PAUSES_SECONDS = (0, 0.1, 0.5, 2)
_LASTING_CODES = {
    "AccessDenied",
    "AccessDeniedException",
    "InvalidClientTokenId",
    "ResourceNotFoundException",
    "UnrecognizedClientException",
    "ValidationException",
}
_LASTING_ERRORS = (exceptions.NoRegionError, exceptions.ParamValidationError)


def missing_ids(
    dynamodb: "DynamoDBClient", table: str, record_ids: Sequence[str], since: float | None
) -> list[str]:
    """The IDs that have not arrived, or last did before `since`."""
    keys = {arrival_key(each): each for each in record_ids}
    now = time.time()
    arrived = {
        item[KEY]["S"]
        for batch in batches(keys, max_count=_MAX_KEYS)
        for item in _items(dynamodb, table, batch)
        if float(item[EXPIRY]["N"]) > now  # DynamoDB deletes expired items days late.
        and (since is None or float(item[ARRIVED_AT]["N"]) >= since)
    }
    return [record_id for key, record_id in keys.items() if key not in arrived]


def _items(dynamodb: "DynamoDBClient", table: str, keys: Iterable[str]) -> Iterator[dict[str, Any]]:
    """A key that DynamoDB keeps putting off has no item until the next look."""
    wanted: Any = {table: {"Keys": [{KEY: {"S": key}} for key in keys], "ConsistentRead": True}}
    for pause in _PAUSES_SECONDS:
        time.sleep(pause)
        reply = dynamodb.batch_get_item(RequestItems=wanted)
        yield from reply["Responses"].get(table, [])
        if not (wanted := reply.get("UnprocessedKeys")):
            return


def raise_if_lasting(error: Exception) -> None:
    """Waiting longer mends an outage, but not a refusal."""
    if isinstance(error, _LASTING_ERRORS) or error_code(error) in _LASTING_CODES:
        raise DagbellError(
            f"The table of arrivals cannot be read ({error_code(error)}). Check that the "
            "connection is the stack's current output, and that the workflow's readers include "
            "Airflow's role."
        ) from None
