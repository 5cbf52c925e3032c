"""Where a command's log lines go."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _CurrentStderr(logging.Handler):
    """Looks stderr up for each line, because a progress bar replaces it to keep lines above the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(record.getMessage() + "\n")


STDERR = _CurrentStderr()


@contextmanager
def each_warning_once() -> Iterator[None]:
    """For a command that checks its inputs, and then starts a flow that checks them again."""
    shown = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_shown = record.getMessage() in shown
        if record.levelno == logging.WARNING:
            shown.add(record.getMessage())
        return not was_shown

    STDERR.addFilter(is_new)
    try:
        yield
    finally:
        STDERR.removeFilter(is_new)
