"""Claims rows under a lease, and settles them only if nobody else has claimed them since."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from dagbell.outbox.sql import MAX_PAYLOAD_BYTES

if TYPE_CHECKING:
    from dagbell.outbox.database import Database

ROWS_PER_CLAIM = 100


@dataclass(frozen=True, slots=True)
class Row:
    workflow: str = field(repr=False)
    event_id: str = field(repr=False)
    attempts: int
    payload: str | None = field(repr=False, compare=False)  # None unless it has been read.
    size: int = field(default=0, compare=False)  # The payload's bytes, as the claim measured them.

    @property
    def is_unread(self) -> bool:
        """A claim leaves out large payloads, so that its memory is bounded. `renew` reads them."""
        return self.payload is None and 0 < self.size <= MAX_PAYLOAD_BYTES


@dataclass(frozen=True, slots=True)
class Lease:
    id: str
    shard: int
    rows: Sequence[Row]


@dataclass(frozen=True, slots=True)
class Settlement:
    status: Literal["done", "dead", "pending"]
    reason: str = ""
    wait_seconds: int = 0
    detail: str | None = None  # This is logged, but not stored in the row.


@dataclass(frozen=True, slots=True)
class Health:
    backlog: int
    dead: int
    oldest_seconds: int


class Leases:
    def __init__(self, database: "Database", lease_seconds: int) -> None:
        self._database = database
        self._lease_seconds = lease_seconds

    def now(self) -> int:
        return self._database.now()

    def due_shards(self, by: int) -> list[int]:
        return [shard for (shard,) in self._database.read("due_shards", by=by)]

    def claim(self, shard: int, by: int) -> Lease:
        # Find due rows in a read without locks, so that a claim never blocks producers' inserts.
        due = self._database.read("due_events", shard=shard, by=by, limit=ROWS_PER_CLAIM)
        lease_id = uuid.uuid4().hex
        rows = due and self._database.write_returning(
            "claim",
            shard=shard,
            event_ids=[each for (each,) in due],
            lease=lease_id,
            seconds=self._lease_seconds,
        )
        return Lease(lease_id, shard, [Row(*row) for row in rows])

    def renew(self, lease: Lease, rows: Sequence[Row]) -> Lease:
        """Start the lease anew for some rows of one workflow, and read their payloads.

        A row that somebody else has claimed meanwhile is left out.
        """
        held = self._database.write_returning(
            "renew",
            shard=lease.shard,
            lease=lease.id,
            workflow=rows[0].workflow,
            event_ids=[row.event_id for row in rows],
            seconds=self._lease_seconds,
        )
        return Lease(lease.id, lease.shard, [Row(*row) for row in held])

    def settle(self, lease: Lease, settlements: Mapping[Row, Settlement]) -> int:
        """Store each row's result. Returns how many rows this lease still held."""
        alike = defaultdict(list)
        for row, settlement in settlements.items():
            alike[row.workflow, settlement].append(row.event_id)
        values = [
            {
                "shard": lease.shard,
                "lease": lease.id,
                "workflow": workflow,
                "event_ids": event_ids,
                "status": each.status,
                "reason": str(each.reason),
                "seconds": each.wait_seconds,
            }
            for (workflow, each), event_ids in alike.items()
        ]
        return sum(self._database.write_each("settle", values))

    def health(self) -> Health:
        return Health(*self._database.read("health")[0])
