"""Moves due rows to their queues, with nothing but their IDs.

Guarantee: a row is marked done only after SQS has confirmed its message. A relay that dies in
between leaves the row to be sent again under the same event ID, which starts no second run.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter

from dagbell.contract.shared_settings import Route
from dagbell.core.batching import batches
from dagbell.core.errors import PublishError
from dagbell.core.reasons import Ignore, Reject, Unsent
from dagbell.outbox.leases import Lease, Leases, Row, Settlement
from dagbell.outbox.sql import MAX_PAYLOAD_BYTES
from dagbell.reading.bodies import read_body
from dagbell.sqs.publisher import Publisher

_NO_EVENT_ID = "`null`"  # The row's EventId is used, and any event ID in its payload is ignored.
_MAX_RETRY_SECONDS = 300
_FIRST_PAUSE_SECONDS = 0.2
_MAX_PAUSE_SECONDS = 5

Report = Callable[[Mapping[Row, Settlement], int], None]


class Relay:
    """Calls `report` with each lease's settlements, and the number of rows that it still held."""

    def __init__(
        self,
        leases: Leases,
        routes: Mapping[str, Route],
        publisher_of: Callable[[str], Publisher],
        report: Report,
    ) -> None:
        self._leases = leases
        self._routes = routes
        self._publisher_of = publisher_of
        self._report = report

    def work_off(self, should_stop: Callable[[], bool]) -> Counter[str]:
        """Relay the rows that are due now, and return their counts by status.

        Rows that fall due later are left for the next call, so that this one ends.
        """
        statuses: Counter[str] = Counter()
        start = self._leases.now()
        while not should_stop() and (shards := self._leases.due_shards(start)):
            random.shuffle(shards)  # Keeps workers out of each other's way.
            for shard in shards:
                if not should_stop():
                    statuses += self.relay(self._leases.claim(shard, start), should_stop)
        return statuses

    def relay(self, lease: Lease, should_stop: Callable[[], bool] = lambda: False) -> Counter[str]:
        """Finish the small rows together, and then the large ones a megabyte at a time.

        Each share of large rows gets the whole lease time, however many shares came before it.
        """
        statuses = self._finish(replace(lease, rows=[r for r in lease.rows if not r.is_unread]))
        shares = _shares([row for row in lease.rows if row.is_unread])
        for share in shares:
            if should_stop():  # Hand the rest back, so that they need not wait out the lease.
                self._leases.settle(
                    lease, dict.fromkeys(chain(share, *shares), Settlement("pending"))
                )
                break
            statuses += self._finish(self._leases.renew(lease, share))
        return statuses

    def _finish(self, lease: Lease) -> Counter[str]:
        settlements: dict[Row, Settlement] = {}
        to_send: defaultdict[str, dict[Row, list[str]]] = defaultdict(dict)
        for row in lease.rows:
            found = _record_ids(row, self._routes.get(row.workflow))
            if isinstance(found, Settlement):
                settlements[row] = found
            else:
                to_send[row.workflow][row] = found
        for workflow, rows in to_send.items():
            settlements |= self._send(self._routes[workflow].queue, rows)
        if settlements:
            self._report(settlements, self._leases.settle(lease, settlements))
        return Counter(each.status for each in settlements.values())

    def _send(self, queue: str, rows: Mapping[Row, Sequence[str]]) -> dict[Row, Settlement]:
        try:
            self._publisher_of(queue).publish_many((ids, row.event_id) for row, ids in rows.items())
        # Retry all the rows. Resending one that did arrive is harmless.
        except PublishError as error:
            return {
                row: Settlement("pending", Unsent.SEND_FAILED, _retry_seconds(row), str(error))
                for row in rows
            }
        return dict.fromkeys(rows, Settlement("done"))


def _shares(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Divide rows so that each share has one workflow, and no more bytes than one payload may."""
    by_workflow = attrgetter("workflow")
    for _, alike in groupby(sorted(rows, key=by_workflow), by_workflow):
        yield from batches(alike, max_size=MAX_PAYLOAD_BYTES, size=lambda row: row.size)


def _record_ids(row: Row, route: Route | None) -> list[str] | Settlement:
    """The IDs to send, or what becomes of a row that has none."""
    if route is None:
        return Settlement("dead", Unsent.UNKNOWN_WORKFLOW)
    if row.payload is None:
        return Settlement("dead", Unsent.TOO_LARGE)
    readings = read_body(
        row.payload, row.event_id, replace(route.rules, event_id_path=_NO_EVENT_ID)
    )
    for reading in readings:
        if isinstance(reading.skip, Reject):
            return Settlement("dead", reading.skip, detail=reading.detail)
    record_ids = [each for one in readings if not one.skip for each in one.event.record_ids]
    return record_ids or Settlement("done", readings[0].skip or Ignore.EMPTY)


def _retry_seconds(row: Row) -> int:
    return min(5 << min(row.attempts - 1, 10), _MAX_RETRY_SECONDS)


def idle_pause(idle_polls: int) -> float:
    """The wait before the next poll, which grows while the table stays idle."""
    return min(_FIRST_PAUSE_SECONDS * (1 << min(idle_polls, 10)), _MAX_PAUSE_SECONDS)
