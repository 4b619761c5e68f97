"""An outbox on the Spanner emulator, as its producers and onlookers see it."""

import json
from collections import Counter

from dagbell.contract.shared_settings import OutboxLocation
from dagbell.outbox.database import Database, bound
from dagbell.outbox.leases import Leases

_ROWS_AT_ONCE = 200
_INSERT = """INSERT INTO DagbellOutbox (EventId, Workflow, Payload)
SELECT e, @workflow, PARSE_JSON(REPLACE(@payload, '$ID', e)) FROM UNNEST(@event_ids) AS e"""


class Outbox:
    def __init__(self, database):
        self.database = database
        self.location = OutboxLocation(database=database.name, table="DagbellOutbox")

    def leases(self, seconds=60):
        return Leases(Database(self.location, federated=False), seconds)

    def insert(self, *event_ids, workflow="orders", payload=None):
        """Unless given a payload, each row's record ID is its event ID."""
        text = json.dumps({"record_id": "$ID"} if payload is None else payload)
        # On a busy machine, the emulator cannot finish a large statement within its 30 seconds.
        for start in range(0, len(event_ids), _ROWS_AT_ONCE):
            some = list(event_ids[start : start + _ROWS_AT_ONCE])
            self.execute(_INSERT, workflow=workflow, payload=text, event_ids=some)

    def bury(self, *event_ids, **options):
        self.insert(*event_ids, **options)
        dead = "Status = 'dead', Reason = 'no_id'"
        self.execute(
            f"UPDATE DagbellOutbox SET {dead} WHERE EventId IN UNNEST(@ids)", ids=list(event_ids)
        )

    def execute(self, sql, **values):
        self.database.run_in_transaction(lambda each: each.execute_update(sql, *bound(values)))

    def query(self, sql):
        with self.database.snapshot() as snapshot:
            return list(snapshot.execute_sql(sql))

    def states(self):
        return {
            key: tuple(state)
            for key, *state in self.query("SELECT EventId, Status, Reason FROM DagbellOutbox")
        }

    def statuses(self):
        return Counter(dict(self.query("SELECT Status, COUNT(*) FROM DagbellOutbox GROUP BY 1")))

    def let_time_pass(self):
        """Every lease lapses, and every wait ends."""
        past = "TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 SECOND)"
        self.execute(
            f"UPDATE DagbellOutbox SET DueAt = {past}, "
            f"LeaseExpiresAt = IF(LeaseOwner IS NULL, NULL, {past}) WHERE Status = 'pending'"
        )


def claim_all(leases):
    now = leases.now()
    return [leases.claim(shard, now) for shard in leases.due_shards(now)]
