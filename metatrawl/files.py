"""Writing and locking files so that a crash or a second process never leaves half of one."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

_END_BYTES = 1 << 14


@contextmanager
def published(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` once the block has written it whole.

    A file that every run checks and writes again need not be `durable`, which is to survive a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock against other threads and processes; the system frees it when its holder dies.

    Without `wait`, a taken lock raises BlockingIOError.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A shared lock needs no write access, so a read-only project can be queried.
    descriptor = os.open(path, (os.O_RDONLY if shared else os.O_RDWR) | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def file_name(name: str) -> str:
    """A sample's or genome's name as one visible path component. `urllib.parse.unquote` reverses it."""
    quoted = quote(name, safe="")
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted


def checksum_of_ends(path: Path) -> int:
    """With its size, this tells a large file from another cheaply. Unlike a time stamp, it survives a copy."""
    with path.open("rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        return zlib.crc32(head + file.read(_END_BYTES))
