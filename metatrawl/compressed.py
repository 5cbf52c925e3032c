"""Users' files, plain or compressed in any way that xopen knows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from metatrawl.errors import InputError

# Each decompressor has an error class of its own, and which of them are installed depends on the version of Python.
_DECOMPRESSORS_ERRORS = {"IsalError", "LZMAError", "ZstdError", "error"}


@contextmanager
def open_compressed(path: Path) -> Iterator[BinaryIO]:
    """Damage, which may show only while the block reads, raises an InputError that names the file."""
    try:
        with xopen(path, "rb", threads=0) as file:
            yield file
    except Exception as error:
        if not isinstance(error, OSError | EOFError) and type(error).__name__ not in _DECOMPRESSORS_ERRORS:
            raise
        cause = "cannot be read" if isinstance(error, OSError) and error.errno else "is cut short or damaged"
        raise InputError(f"{path} {cause}: {error}") from error
