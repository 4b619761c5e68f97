"""Decides when claims are worth reading before they are written.

A new event has no claim, and the conditional write finds one that it has after all. But that
cancels the transaction, which is paid for anyway. So reading first pays only where repeats are
likely.
"""

_READS_FOR_THE_PRICE_OF_A_CANCELLED_TRANSACTION = 1000


class Repeats:
    """Lives as long as its Lambda environment, because a producer that repeats goes on doing so."""

    def __init__(self) -> None:
        self._reads_left = 0

    def note_unexpected(self) -> None:
        """An event had a claim, though its message was new."""
        self._reads_left = _READS_FOR_THE_PRICE_OF_A_CANCELLED_TRANSACTION

    def are_likely_among_next(self, chunks: int) -> bool:
        """One answer serves a whole batch, because only its reads can show that repeats go on."""
        are_likely = self._reads_left > 0
        self._reads_left -= chunks
        return are_likely
