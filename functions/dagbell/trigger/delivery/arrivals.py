"""Notes when each record arrived, for sensors that wait for one. It starts no runs.

Guarantee: a record's time is that of its latest message, in whichever order they are delivered.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from dagbell.contract.tables import ARRIVAL_LIFE_SECONDS, ARRIVED_AT, EXPIRY, KEY, arrival_key
from dagbell.core.deferrals import DeferError
from dagbell.core.timing import Deadline
from dagbell.trigger.common.dynamodb import calling_dynamodb
from dagbell.trigger.common.outcomes import Deferred, Noted, Outcome
from dagbell.trigger.delivery.chunks import Arrival

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient


def note_arrivals(
    arrivals: Sequence[Arrival], *, client: "DynamoDBClient", table: str, deadline: Deadline
) -> Iterator[tuple[Arrival, Outcome]]:
    """After a failure the rest wait too, which keeps a FIFO group's order."""
    failure = None
    for arrival in arrivals:
        try:
            for record_id in () if failure else arrival.chunk.record_ids:
                with calling_dynamodb(deadline):
                    _note(client, table, record_id, arrival.message.sent_at)
        except DeferError as error:
            failure = Deferred.after(error)
        yield arrival, failure or Noted()


def _note(client: "DynamoDBClient", table: str, record_id: str, arrived_at: float) -> None:
    with suppress(client.exceptions.ConditionalCheckFailedException):
        client.put_item(
            TableName=table,
            Item={
                KEY: {"S": arrival_key(record_id)},
                "record_id": {"S": record_id},
                ARRIVED_AT: {"N": str(arrived_at)},
                EXPIRY: {"N": str(int(arrived_at) + ARRIVAL_LIFE_SECONDS)},
            },
            ConditionExpression=f"attribute_not_exists({ARRIVED_AT}) OR {ARRIVED_AT} < :at",
            ExpressionAttributeValues={":at": {"N": str(arrived_at)}},
        )
