"""Sharing the machine: what it has, and queues for a part of it."""

import math
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path, PurePosixPath

from metatrawl.process.heap import share_heaps


class Stopped(BaseException):
    """The run was interrupted. Not an Exception, so that nothing retries it or takes it for a failed sample."""


class Budget:
    """An amount, such as threads or bytes, that is lent in the order of asking."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()
        self._stopped = False

    @contextmanager
    def take(self, wanted: int, at_least: int | None = None) -> Iterator[int]:
        """Wait until `at_least` is free, and hold up to `wanted`. Who wants more than the total runs alone."""
        needed, ticket = min(wanted if at_least is None else at_least, self.total), object()
        with self._changed:
            self._queue.append(ticket)
            try:
                self._changed.wait_for(lambda: self._stopped or (self._queue[0] is ticket and self._free >= needed))
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
            if self._stopped:
                raise Stopped
            held = min(wanted, self._free)
            self._free -= held
        try:
            yield held
        finally:
            with self._changed:
                self._free += held
                self._changed.notify_all()

    @contextmanager
    def take_if_spare(self, wanted: int) -> Iterator[bool]:
        """Hold `wanted` if it is free and nobody waits. Never waits itself."""
        with self._changed:
            is_spare = wanted <= self._free and not self._queue
            holding = self.take(wanted) if is_spare else nullcontext()
            (held := ExitStack()).enter_context(holding)
        with held:
            yield is_spare

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()


def share_free_memory(threads: object) -> None:
    """Call this before threads start and Arrow loads. `threads` is as a user gave it, not yet checked."""
    share_heaps(threads if isinstance(threads, int) else usable_cores())


def usable_cores() -> int:
    """The cores that this process may run on, within its container's or job's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    return min([cores, *quotas])


def usable_memory() -> int:
    """Bytes of memory that are free, within the container's or job's limit."""
    import psutil  # a sync with nothing to do never asks

    limits = _cgroup_limits("memory.max") + _cgroup_limits("memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *(int(limit) for (limit,) in limits)])


def _cgroup_limits(name: str, proc: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> list:
    """The words of the file `name` in our control groups and their ancestors, where it sets a limit."""
    files = set()
    for line in proc.read_text().splitlines() if proc.exists() else ():
        _, controller, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        files |= {mount / controller / folder / name for folder in (group, *group.parents)}
    return [words for file in files if file.is_file() and (words := file.read_text().split())[0] != "max"]
