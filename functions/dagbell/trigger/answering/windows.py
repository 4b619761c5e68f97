"""Lists the windows that have not ended, for `dagbell windows`, `trace` and `status`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from dagbell.contract.answers import ListedWindow
from dagbell.trigger.common.dynamodb import Item
from dagbell.trigger.delivery.gathered.ledger import WindowLedger
from dagbell.trigger.delivery.gathered.window import State, Window

_MAX_ANSWER_BYTES = 4_000_000  # Lambda's limit is 6 MB.
_WINDOWS_PER_ANSWER = 1000
_BYTES_BESIDE_IDS = 200


def list_windows(
    ledger: WindowLedger, *, start: Item | None = None, names: Sequence[str] = ()
) -> dict[str, Any]:
    """The windows with these names, or else a page of all, and where the next page starts."""
    if names:
        return {"windows": _listed(ledger.windows(names).values()), "start": None}
    page: list[Window] = []
    size = 0
    for window, place in ledger.unfinished(start):
        page.append(window)
        size += window.size + len(window.key) + _BYTES_BESIDE_IDS
        if size >= _MAX_ANSWER_BYTES or len(page) >= _WINDOWS_PER_ANSWER:
            return {"windows": _listed(page), "start": place}
    return {"windows": _listed(page), "start": None}


def _listed(windows: Iterable[Window]) -> list[dict[str, Any]]:
    return [
        asdict(
            ListedWindow(
                name=each.name,
                key=each.key,
                state=each.state.value,
                record_ids=list(each.record_ids),
                missing=list(each.lacks),
                closes_at=each.closes_at,
                is_behind_another=bool(each.after),
            )
        )
        for each in windows
        if each.state is not State.ENDED
    ]
