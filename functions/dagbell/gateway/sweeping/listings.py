"""The rows that `dlq list` and `outbox list` show, in pages if one reply cannot hold them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dagbell.contract.repairs import RefusedError
from dagbell.core.batching import batches
from dagbell.gateway.common.store import Document, Store
from dagbell.gateway.sweeping.sweeps import Sweep

Entry = Mapping[str, Any]

# The last page is kept with the sweep, in a DynamoDB item of 400 kB.
_PAGE_BYTES = 200_000


def add_entries(store: Store, sweep: Sweep, entries: Sequence[Entry]) -> None:
    """Add to the sweep's samples, and move those that fill a page out to the store."""
    listed = sweep.tally.samples
    listed += entries
    if not entries or _size(listed) <= _PAGE_BYTES:
        return
    *full, sweep.tally.samples = batches(listed, max_size=_PAGE_BYTES, size=_size)
    for some in full:
        page = {"owner": sweep.owner, "workflow": sweep.job["workflow"], "entries": some}
        store.write(Document(_key(sweep.id, sweep.pages)), page)
        sweep.pages += 1


def read_page(store: Store, sweep_id: str, number: int, owner: str) -> dict[str, Any]:
    page = store.read(_key(sweep_id, number)).value
    if not page or page["owner"] != owner:
        raise RefusedError("You have no such listing. Run the command again.")
    return dict(page)


def item_ids(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(each["id"] for each in entries))


def _key(sweep_id: str, number: int) -> str:
    return f"listing#{sweep_id}#{number}"


def _size(value: object) -> int:
    return len(json.dumps(value))
