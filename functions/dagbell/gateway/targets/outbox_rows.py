"""Lets the gateway inspect and repair unfinished outbox rows.

A row is changed only if it has not changed since it was read.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dagbell.contract.repairs import ROW_REASONS, UPDATE, row_id
from dagbell.contract.shared_settings import GatewayWorkflow
from dagbell.core.reasons import Reason, Unsent
from dagbell.gateway.common.items import Item, Target
from dagbell.gateway.masking.messages import mask_body, mask_event_id
from dagbell.gateway.planning.plans import Sets
from dagbell.reading.rules import ReadingRules

if TYPE_CHECKING:
    from dagbell.outbox.database import Database

NO_OUTBOX = "This deployment has no outbox. Set [spanner], and deploy."

_ROWS_PER_TAKE = 100
_MAX_NAMED_ROWS = 100_000  # An event can have a row for each workflow.


@dataclass(frozen=True, slots=True)
class _Row:
    shard: int
    event_id: str
    workflow: str
    status: str
    reason: str | None
    attempts: int
    due_at: int  # Every claim, settlement and release moves it, so it serves as a version.
    is_leased: bool
    age_seconds: int

    @property
    def key(self) -> dict[str, object]:
        return {"shard": self.shard, "event_id": self.event_id, "workflow": self.workflow}

    @property
    def why(self) -> Reason:
        return (
            Unsent.LEASED if self.is_leased else ROW_REASONS.get(self.reason or "", Unsent.WAITING)
        )

    def updated(self, sets: Sets) -> dict[str, object]:
        """The values for the statement `update`."""
        status = sets.get("status", self.status)
        new_reason = Unsent.SET_ASIDE.value if status == "dead" else ""
        # A leased row is due when its lease lapses, and an update ends the lease now.
        due_at = int(sets.get("due_at", 0 if self.is_leased else self.due_at))
        return {
            "new_status": status,
            "new_reason": (self.reason or "") if status == self.status else new_reason,
            "new_due_at": due_at + 1 if due_at == self.due_at else due_at,  # The version must move.
        }


class OutboxTarget(Target):
    def __init__(
        self, database: "Database", workflow: str, workflows: Mapping[str, GatewayWorkflow]
    ) -> None:
        self._database = database
        self._workflow = workflow
        self._workflows = workflows
        self._taken: dict[str, _Row] = {}
        self.event_ids: Sequence[str] = ()  # If it is set, only their rows are read, by key.

    def count(self) -> int:
        if self.event_ids:
            return len(self.take(None))
        return int(self._database.read("count_open", workflow=self._workflow)[0][0])

    def take(self, after: str | None) -> list[Item]:
        if self.event_ids:
            return [] if after else self.matching("TRUE", {}, _MAX_NAMED_ROWS)
        shard, event_id, workflow = json.loads(after) if after else (-1, "", "")
        found = self._database.read(
            "list_open",
            workflow=self._workflow,
            shard=shard,
            event_id=event_id,
            row_workflow=workflow,
            limit=_ROWS_PER_TAKE,
        )
        return self._items(found)

    def matching(self, condition: str, values: Mapping[str, object], limit: int) -> list[Item]:
        """The oldest rows that meet a condition that the gateway has built."""
        values = {**values, "workflow": self._workflow, "limit": limit}
        values["event_ids"] = list(self.event_ids)
        name = "list_named" if self.event_ids else "list_matching"
        return self._items(self._database.read_built(name, {"condition": condition}, values))

    def event_ids_of(self, items: Sequence[Item]) -> list[str]:
        return [self._taken[item.id].event_id for item in items]

    def _items(self, found: list[list[Any]]) -> list[Item]:
        rows = [_Row(*each) for each in found]
        self._taken = {row_id(row.workflow, row.event_id): row for row in rows}
        return [
            Item(
                id=key,
                version=f"@{row.status}{row.due_at}",
                reason=row.why.value,
                age_seconds=max(row.age_seconds, 0),
                handle=json.dumps(list(row.key.values())),
                masked=partial(self._masked, row),
            )
            for key, row in self._taken.items()
        ]

    def act(self, action: str, items: Sequence[Item], **sets: str | int) -> dict[str, str]:
        rows = [self._taken[item.id] for item in items]
        values = [
            row.key
            | {"status": row.status, "due_at": row.due_at}
            | (row.updated(sets) if action == UPDATE else {})
            for row in rows
        ]
        counts = self._database.write_each(action, values)
        return {item.id: "Changed" for item, count in zip(items, counts, strict=True) if not count}

    def release(self, handles: Sequence[str]) -> None:
        """There is nothing to release, because reading a row does not lock or hide it."""

    def masked_payload(self, shard: int, event_id: str, workflow: str) -> dict[str, Any]:
        known = self._workflows.get(workflow)
        found = self._database.read(
            "read_payload", shard=shard, event_id=event_id, workflow=workflow
        )
        payload = found[0][0] if found else None
        return mask_body(payload or "null", known.rules if known else ReadingRules())

    def _masked(self, row: _Row) -> dict[str, Any]:
        known = row.workflow in self._workflows
        return {
            "advice": row.why.advice,
            "workflow": row.workflow if known else f"<text of {len(row.workflow)} characters>",
            "event_id": mask_event_id(row.event_id),
            "status": row.status if row.status in {"pending", "dead"} else "<unknown>",
            "attempts": row.attempts,
            **self.masked_payload(row.shard, row.event_id, row.workflow),
        }
