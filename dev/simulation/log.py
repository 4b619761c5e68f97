"""Takes the function's output, so that a simulation prints none of it."""

import io
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


class LineCounter(io.StringIO):
    """Counts the log's lines, those of metrics included, and the reasons that they give."""

    def __init__(self) -> None:
        super().__init__()
        self.lines = 0
        self.reasons: Counter[str] = Counter()

    def write(self, text: str) -> int:
        self.lines += text.count("\n")
        return len(text)

    def filter(self, record: logging.LogRecord) -> bool:
        self.lines += 1
        if reason := getattr(record, "reason", None):
            self.reasons[str(reason)] += 1
        return False

    @contextmanager
    def counting(self) -> Iterator[None]:
        logger = logging.getLogger("dagbell")
        logger.addFilter(self)
        try:
            with redirect_stdout(self):
                yield
        finally:
            logger.removeFilter(self)
