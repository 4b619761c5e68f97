"""A sweep is one pass over a target's items, in steps that each fit in one invocation.

A sweep hides the messages that it has read, so a target has one sweep at a time. It stores their
handles, so that the next sweep can release them if this one is interrupted.
"""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from dagbell.contract.repairs import GATEWAY_TIMEOUT_SECONDS, BusyError, RefusedError
from dagbell.core.errors import AWS_ERRORS
from dagbell.core.stored import StoredFields
from dagbell.gateway.common.items import Item, Tally, Target
from dagbell.gateway.common.store import Document, Store
from dagbell.gateway.planning.plan_items import add_chosen

HOLD_SECONDS = 900

_STEP_SECONDS = 8
_SECONDS_BETWEEN_STEPS = 10
# A sweep must end before its first messages become visible again, and must stay under SQS's limit
# on messages in flight.
_MAX_SECONDS = HOLD_SECONDS - 120
_MAX_ITEMS = 100_000
_ITEMS_PER_PAGE = 100


@dataclass(kw_only=True)
class Sweep:
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    owner: str
    job: dict[str, Any]  # What the sweep is for. The code that begins it defines the keys.
    started_at: float
    total: int
    phase: Literal["clearing", "scanning", "releasing", "done"] = "clearing"
    tally: Tally = field(default_factory=Tally)
    found_enough: bool = False
    is_stepping: bool = False
    lease_until: float = 0
    # The pages of handles still to release, which the next sweep inherits.
    held: list[str] = field(default_factory=list)
    pages: int = 0  # How many pages of chosen IDs, or of a listing, it has stored.
    cursor: str | None = None

    @property
    def unseen(self) -> int:
        """How many items the sweep missed, because someone else held them or it hit a limit."""
        return 0 if self.found_enough else max(self.total - self.tally.seen, 0)

    @property
    def so_far(self) -> dict[str, Any]:
        """The reply that asks the caller to continue."""
        return {"sweep": self.id, "seen": self.tally.seen, "total": self.total}


@dataclass(frozen=True, slots=True)
class Visit:
    chosen: Sequence[str] = ()  # IDs to remember.
    gone: Sequence[str] = ()  # IDs that no longer need releasing.
    is_enough: bool = False


Visitor = Callable[[Sweep, Sequence[Item]], Visit]

_SWEEP = StoredFields(
    Sweep,
    "id owner job started_at total phase tally found_enough is_stepping lease_until held pages "
    "cursor",
)
_TALLY = StoredFields(Tally, "seen count reasons oldest_seconds samples failures")


class Sweeper:
    def __init__(self, store: Store, key: str, target: Target, clock: Callable[[], float]) -> None:
        self._store = store
        self.target = target
        self._clock = clock
        self._document = store.read(f"sweep#{key}")

    def begin(self, owner: str, job: dict[str, Any]) -> Sweep:
        last = self._stored()
        if last and last.phase != "done" and self._clock() < last.lease_until:
            raise BusyError(f"{last.owner} is going through the same queue. Try again shortly.")
        sweep = Sweep(
            owner=owner,
            job=job,
            started_at=self._clock(),
            total=self.target.count(),
            held=last.held if last else [],
        )
        self._save(sweep, is_stepping=False)
        return sweep

    def resume(self, sweep_id: str, owner: str) -> Sweep:
        sweep = self._stored()
        if not sweep or (sweep.id, sweep.owner) != (sweep_id, owner) or sweep.phase == "done":
            raise RefusedError("This command has ended, or another took over. Run it again.")
        if sweep.is_stepping and self._clock() < sweep.lease_until:
            raise BusyError("This command's last step is still running.")
        if sweep.is_stepping:  # It may have passed over items without counting or changing them.
            raise RefusedError("This command's last step failed. Run it again.")
        return sweep

    def step(self, sweep: Sweep, visit: Visitor) -> None:
        end = self._clock() + _STEP_SECONDS
        self._save(sweep, is_stepping=True)
        chosen: list[str] = []
        try:
            while sweep.phase != "done" and self._clock() < end:
                if sweep.phase == "scanning":
                    chosen += self._scan_page(sweep, visit, end)
                elif sweep.held:
                    self._release_page(sweep.held[-1])
                    sweep.held.pop()
                else:
                    sweep.phase = "scanning" if sweep.phase == "clearing" else "done"
            sweep.pages = add_chosen(self._store, sweep.id, sweep.pages, chosen)
        except Exception:
            # End the lease, so that the command can be run again at once. If that fails too, the
            # lease lapses, and the first error is the one to report.
            sweep.lease_until = 0
            with suppress(BusyError, *AWS_ERRORS):
                self._write(sweep)
            raise
        self._save(sweep, is_stepping=False)

    def _scan_page(self, sweep: Sweep, visit: Visitor, end: float) -> list[str]:
        """Visit a page of items and store their handles. Returns the IDs that were chosen."""
        page = Document(f"held#{sweep.id}#{len(sweep.held)}")
        sweep.held.append(page.key)
        self._save(sweep, is_stepping=True)
        handles: dict[str, str] = {}
        chosen: list[str] = []
        full_at = sweep.tally.seen + _ITEMS_PER_PAGE
        try:
            while sweep.phase == "scanning" and sweep.tally.seen < full_at and self._clock() < end:
                items = self.target.take(sweep.cursor)
                if not items and sweep.unseen:  # SQS can answer a poll with a false "empty".
                    items = self.target.take(sweep.cursor)
                handles |= {item.id: item.handle for item in items}
                sweep.tally.seen += len(items)
                result = visit(sweep, items)
                sweep.cursor = items[-1].handle if items else sweep.cursor
                chosen += result.chosen
                for item_id in result.gone:
                    del handles[item_id]
                sweep.found_enough = result.is_enough
                if not items or result.is_enough or self._is_at_limit(sweep):
                    sweep.phase = "releasing"
        finally:
            self._keep(page, list(handles.values()))
        return chosen

    def _keep(self, page: Document, handles: list[str]) -> None:
        try:
            self._store.write(page, {"handles": handles})
        except Exception:
            # The handles were not stored, so no later sweep could release them.
            self.target.release(handles)
            raise

    def _release_page(self, key: str) -> None:
        # The page is missing if the function died before writing it. Its messages then become
        # visible again after HOLD_SECONDS.
        if page := self._store.read(key).value:
            self.target.release(page.get("handles", []))

    def _is_at_limit(self, sweep: Sweep) -> bool:
        return sweep.tally.seen >= _MAX_ITEMS or self._clock() - sweep.started_at >= _MAX_SECONDS

    def _stored(self) -> Sweep | None:
        fields = self._document.value
        return _SWEEP.read(fields | {"tally": _TALLY.read(fields["tally"])}) if fields else None

    def _save(self, sweep: Sweep, *, is_stepping: bool) -> None:
        sweep.is_stepping = is_stepping
        sweep.lease_until = self._clock() + (
            GATEWAY_TIMEOUT_SECONDS if is_stepping else _SECONDS_BETWEEN_STEPS
        )
        self._write(sweep)

    def _write(self, sweep: Sweep) -> None:
        self._store.write(self._document, _SWEEP.of(sweep) | {"tally": _TALLY.of(sweep.tally)})
