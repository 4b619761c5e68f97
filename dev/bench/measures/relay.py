"""The outbox's relay against the least that could do its job, on the same two emulators."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import rig
from bench.comparison import Comparison, take_turns
from bench.stage import Stage
from dagbell import Publisher
from dagbell.contract.shared_settings import OutboxLocation, Route
from dagbell.contract.tables import DEFAULT_OUTBOX_TABLE
from dagbell.core.batching import batches
from dagbell.outbox.database import Database, bound
from dagbell.outbox.leases import ROWS_PER_CLAIM, Leases
from dagbell.outbox.relay import Relay
from dagbell.outbox.sql import SHARDS
from dagbell.reading.rules import ReadingRules

_ROWS = 200  # The emulator slows as the table grows, so more would take many minutes.
_FILL = """INSERT INTO DagbellOutbox (EventId, Workflow, Payload)
SELECT FORMAT('e-%d', n), 'orders', PARSE_JSON(FORMAT('{"record_id": "ord_%d"}', n))
FROM UNNEST(GENERATE_ARRAY(@first, @last)) AS n"""
_FIND = f"""SELECT EventId, JSON_VALUE(Payload, '$.record_id') FROM DagbellOutbox
WHERE Shard = @shard AND Status = 'pending' LIMIT {ROWS_PER_CLAIM}"""
_CLAIM = (
    "UPDATE DagbellOutbox SET LeaseOwner = 'bare' WHERE Shard = @shard AND EventId IN UNNEST(@ids)"
)
_FINISH = """UPDATE DagbellOutbox SET Status = 'done', DueAt = NULL
WHERE Shard = @shard AND EventId IN UNNEST(@ids)"""

Drain = Callable[[Any, Any, str], None]  # Given the database, an SQS client and a queue's URL.


def measure(stage: Stage, rounds: int) -> Iterator[Comparison]:
    sqs = stage.aws.client("sqs")
    with rig.running_spanner() as spanner:

        def seconds(drain: Drain, rows: int) -> float:
            database = spanner.create_outbox()
            for first in range(0, rows, _ROWS):
                _execute(database, _FILL, first=first, last=first + _ROWS - 1)
            url = sqs.create_queue(QueueName=database.database_id)["QueueUrl"]
            began = time.perf_counter()
            drain(database, sqs, url)
            elapsed = time.perf_counter() - began
            depth = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
            if int(depth["ApproximateNumberOfMessages"]) != rows:
                raise rig.RigError("A contender did not send each row once.")
            sqs.delete_queue(QueueUrl=url)
            return elapsed

        times = take_turns(
            {
                "relay": lambda: seconds(_relay, _ROWS),
                "bare": lambda: seconds(_bare_loop, _ROWS),
                "large relay": lambda: seconds(_relay, 10 * _ROWS),
                "large bare": lambda: seconds(_bare_loop, 10 * _ROWS),
            },
            rounds,
        )
    yield Comparison(
        title=f"The relay, {10 * _ROWS:,} rows",
        unit="rows/s",
        ours=[10 * _ROWS / each for each in times["large relay"]],
        against="a bare loop",
        theirs=[10 * _ROWS / each for each in times["large bare"]],
        at_least=0.8,
    )
    for who, limit in (("relay", 12), ("bare", None)):
        yield Comparison(
            title=f"An outbox of {10 * _ROWS:,}, {who}",
            unit="s",
            ours=times[f"large {who}"],
            against=f"one of {_ROWS}",
            theirs=times[who],
            at_most=limit,
        )


def _relay(database: Any, sqs: Any, url: str) -> None:  # noqa: ANN401
    leases = Leases(
        Database(
            OutboxLocation(database=database.name, table=DEFAULT_OUTBOX_TABLE), federated=False
        ),
        60,
    )
    routes, publisher = (
        {"orders": Route(queue=url, rules=ReadingRules())},
        Publisher(url, client=sqs),
    )
    Relay(leases, routes, lambda _: publisher, lambda *_: None).work_off(lambda: False)


def _bare_loop(database: Any, sqs: Any, url: str) -> None:  # noqa: ANN401
    """Claim, send and finish, with no due times, no expiry of leases and no ID rule."""
    for shard in range(SHARDS):
        for _ in range(10 * _ROWS):
            with database.snapshot() as snapshot:
                rows = dict(snapshot.execute_sql(_FIND, *bound({"shard": shard})))
            if not rows:
                break
            _execute(database, _CLAIM, shard=shard, ids=list(rows))
            for some in batches(rows, max_count=10):
                bodies = {
                    key: json.dumps({"record_id": rows[key], "event_id": key}) for key in some
                }
                entries = [{"Id": key, "MessageBody": body} for key, body in bodies.items()]
                sqs.send_message_batch(QueueUrl=url, Entries=entries)
            _execute(database, _FINISH, shard=shard, ids=list(rows))


def _execute(database: Any, sql: str, **values: object) -> None:  # noqa: ANN401
    database.run_in_transaction(lambda each: each.execute_update(sql, *bound(values)))
