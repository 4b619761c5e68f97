"""Counts the items that each plan has changed, so that a fault cannot make the count wrong.

A change and its count cannot be written together. So a batch is stored as *unconfirmed* before it
is changed, and counted afterwards. If a fault comes in between, a later sweep finds out what
happened: an item that it meets was not changed, and one that has left the target was.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dagbell.contract.repairs import GATEWAY_TIMEOUT_SECONDS, IN_PLACE
from dagbell.core.stored import StoredFields
from dagbell.gateway.common.items import Item
from dagbell.gateway.common.store import Store
from dagbell.gateway.planning.plans import Plan


@dataclass
class _Account:
    changed: int
    keep_until: float
    unconfirmed: list[str] = field(default_factory=list)


_STORED = StoredFields(_Account, "changed keep_until unconfirmed")


class Progress:
    """One plan's count.

    All the plans of a target share a document, because one plan can meet another's unconfirmed
    items. Only the holder of the target's sweep may write it.
    """

    def __init__(self, store: Store, plan: Plan, clock: Callable[[], float]) -> None:
        self._store = store
        self._planned = plan.count
        self._stays = plan.action in IN_PLACE
        self._document = store.read(f"progress#{plan.target}#{plan.workflow}")
        stored = self._document.value or {"plans": {}, "handles": []}
        self._accounts = {
            plan_id: _STORED.read(fields)
            for plan_id, fields in stored["plans"].items()
            if clock() < fields["keep_until"]
        }
        self._own = self._accounts.setdefault(
            plan.id, _Account(plan.changed, plan.expires_at + GATEWAY_TIMEOUT_SECONDS)
        )
        # The handles of the batch that a fault interrupted, which may still be hidden.
        self.handles: list[str] = stored["handles"]

    @property
    def changed(self) -> int:
        return self._own.changed

    @property
    def unconfirmed(self) -> int:
        return len(self._own.unconfirmed)

    @property
    def is_complete(self) -> bool:
        return self.changed >= self._planned

    def meet(self, items: Sequence[Item]) -> None:
        """Note that these items are still in the target, so no earlier attempt changed them."""
        if self._forget(items):
            self._save([])

    def begin_batch(self, items: Sequence[Item]) -> None:
        # If a row stays in the table, only its version tells whether it was changed.
        self._own.unconfirmed += [item.exact_id if self._stays else item.id for item in items]
        self._save([item.handle for item in items])

    def end_batch(self, items: Sequence[Item], changed: int) -> None:
        self._forget(items)
        self._own.changed += changed
        self._save([])

    def confirm_the_rest(self) -> None:
        """Count the unconfirmed items. Call this once a sweep has shown that they are gone."""
        self._own.changed += self.unconfirmed
        self._own.unconfirmed = []
        self._save([])

    def _forget(self, items: Sequence[Item]) -> bool:
        """Returns whether any of the items was unconfirmed."""
        names = {name for item in items for name in (item.id, item.exact_id)}
        affected = [each for each in self._accounts.values() if names & set(each.unconfirmed)]
        for account in affected:
            account.unconfirmed = [name for name in account.unconfirmed if name not in names]
        return bool(affected)

    def _save(self, handles: list[str]) -> None:
        accounts = {plan_id: _STORED.of(account) for plan_id, account in self._accounts.items()}
        self._store.write(self._document, {"plans": accounts, "handles": handles})
        self.handles = handles
