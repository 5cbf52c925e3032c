"""The memory that the C library keeps for reuse. Only glibc can be told; elsewhere these do nothing."""

import ctypes
import gc
import os
import threading

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BLOCK_BYTES = 32 << 20
_KEPT_FREE_BYTES = 128 << 20
_first_to_share = threading.Lock()


def share_heaps(threads: int) -> None:
    """Have all threads reuse the memory that any of them frees. Call it before threads start and Arrow loads.

    glibc gives threads heaps of their own and Arrow has another, and each keeps what is freed in it. With new threads
    for every sample, that adds hundreds of megabytes to the peak. glibc would also hand a batch's arrays back to the
    system, which must then clear them for the next batch. Only the first call counts.
    """
    if not _first_to_share.acquire(blocking=False):
        return
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _call_glibc("mallopt", _M_ARENA_MAX, max(1, threads // 4))
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _REUSED_BLOCK_BYTES)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)


def return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so the next step's memory would come on top of it."""
    gc.collect()
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
