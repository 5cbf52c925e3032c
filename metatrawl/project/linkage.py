"""Which samples have linkage. It is in the store, and the catalog names each one's file."""

from collections.abc import Iterable, Mapping

from metatrawl.project.sql import IS_LIVE, NAMES, Connection, bind_names


def linkage_files(connection: Connection) -> dict[str, str]:
    """Return the file of each live sample that has one."""
    return dict(connection.execute(f"SELECT sample_id, file FROM sample_linkage WHERE {IS_LIVE}").fetchall())


def replace_linkage(connection: Connection, files: Mapping[str, str | None]) -> None:
    """Give these samples their new file, or none."""
    if files:
        connection.execute(f"DELETE FROM sample_linkage WHERE sample_id IN {NAMES}", bind_names(files))
    if rows := [[sample_id, file] for sample_id, file in files.items() if file]:
        connection.executemany("INSERT INTO sample_linkage VALUES (?, ?)", rows)


def forget_linkage(connection: Connection, files: Iterable[str]) -> None:
    connection.execute(f"DELETE FROM sample_linkage WHERE file IN {NAMES}", bind_names(files))
