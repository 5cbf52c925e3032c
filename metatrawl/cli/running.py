"""Running flows from the command line: quietly, with a progress bar, and quick to start and to stop."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from metatrawl.cli.output import progress_bar

_M_ARENA_MAX = -8


def share_free_memory(threads: int | None) -> None:
    """Call before any thread starts.

    glibc gives threads heaps of their own and Arrow has another, and each keeps what is freed in it. With new threads
    for every sample, that adds hundreds of megabytes to the peak.
    """
    import ctypes

    from metatrawl.tasks.budget import usable_cores

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, max(1, (threads or usable_cores()) // 4))


@contextmanager
def running_flows(module: str, title: str) -> Iterator[None]:
    """Start the server and, while it starts, import the flows' `module`."""
    from metatrawl.flows.report import watched_by
    from metatrawl.flows.server import prefect_server

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # A site's server on SQLite answers 503 to subflows that start together, sometimes more than the usual five times.
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "8")
    gc.disable()  # imports make many objects and no garbage; frozen, they are never walked again
    with prefect_server():
        import_module(module)
        gc.freeze()
        gc.enable()
        with progress_bar(title) as progress, watched_by(progress):
            yield
