"""Lists of names as people keep them: a column of a table, or one name a line with no heading."""

from collections.abc import Sequence
from pathlib import Path

from metatrawl.tables import SEPARATORS, NoHeaderError, Row, read_table, read_text


def read_list(path: Path, column: str, aliases: Sequence[str] = ()) -> list[Row]:
    """Rows with the cell `column`. In a plain list, text after "#" is a comment."""
    try:
        return read_table(path, [column], aliases={column: aliases})
    except NoHeaderError:
        lines = [
            line.partition("#")[0].strip(SEPARATORS + " \N{NO-BREAK SPACE}") for line in read_text(path).splitlines()
        ]
    rows = [Row(path, number, {column: line.strip("\"' ")}) for number, line in enumerate(lines, 1) if line]
    for row in rows:
        if set(row[column]) & set(SEPARATORS):
            raise row.error(f"expected one name a line, or a table with a column headed {column}")
    return rows
