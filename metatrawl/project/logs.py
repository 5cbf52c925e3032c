"""The log in which DuckDB keeps the transactions that are not yet in a database's own file. A kill leaves it behind."""

import re
from contextlib import suppress
from pathlib import Path

import duckdb

_MISMATCH = re.compile(r"computed checksum (\d+) does not match stored checksum (\d+) in block at location (\d+)")
_HEADER_BYTES = 3 * 4096
_METADATA_BLOCKS = "SELECT block_id * block_size FROM pragma_metadata_info(), pragma_database_size()"


def log_of(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


def take_in_log(database: Path) -> None:
    """Finish what a killed writer began. Where that fails, whoever opens the database next meets the cause."""
    with suppress(duckdb.Error, OSError):
        try:
            _checkpoint(database)
        except duckdb.Error as error:
            if mismatch := _MISMATCH.search(str(error)):
                _seal(database, *map(int, mismatch.groups()))
                _checkpoint(database)


def _checkpoint(database: Path) -> None:
    with duckdb.connect(database) as connection:
        connection.execute("CHECKPOINT")


def _seal(database: Path, computed: int, stored: int, location: int) -> None:
    """Give a block of metadata that a kill has torn its checksum again.

    A checkpoint fills the free parts of such a block by writing all of it anew, in place. If that is cut short, the
    parts in use are still as they were, but DuckDB would never open the file again. Any other block is damaged.
    """

    def set_checksum(checksum: int) -> None:
        with database.open("r+b") as file:
            file.seek(location)
            file.write(checksum.to_bytes(8, "little"))

    set_checksum(computed)
    torn = False
    try:
        with duckdb.connect(database, read_only=True) as connection:
            torn = (location - _HEADER_BYTES,) in connection.execute(_METADATA_BLOCKS).fetchall()
    finally:
        if not torn:
            set_checksum(stored)
