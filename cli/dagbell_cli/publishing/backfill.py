"""A file's IDs, all checked and stored in a temporary file before the first is sent.

Event IDs are derived from the record IDs, so an interrupted backfill can safely be run again.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from dagbell.core.batching import batches


@dataclass(frozen=True)
class Backfill:
    count: int
    default_name: str
    _spool: IO[str]

    def record_ids(self) -> Iterator[str]:
        self._spool.seek(0)
        return (line.removesuffix("\n") for line in self._spool)

    def events(self, name: str, ids_per_event: int) -> Iterator[tuple[list[str], str]]:
        chunks = batches(self.record_ids(), max_count=ids_per_event)
        return ((ids, f"{name}/{number}") for number, ids in enumerate(chunks, start=1))


@contextmanager
def spooled(record_ids: Iterable[str]) -> Iterator[Backfill]:
    """Store the IDs on disk. They may not fit in memory, and standard input cannot be reread."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
        count, content = 0, hashlib.sha256()
        for record_id in record_ids:
            spool.write(f"{record_id}\n")
            content.update(f"{record_id}\n".encode())
            count += 1
        yield Backfill(count, f"backfill-{content.hexdigest()[:20]}", spool)
