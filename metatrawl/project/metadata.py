"""What the user says about samples, joined with what the archives said."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from metatrawl.errors import InputError
from metatrawl.io.dates import read_dates
from metatrawl.io.files import user_path
from metatrawl.io.tables import NO_VALUE, Row, heading_key, read_table
from metatrawl.log import event
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.columns import ALIASES, Columns, as_frame
from metatrawl.project.controls import DOUBT, stored_control
from metatrawl.project.privacy import SharedColumns, choose_shared
from metatrawl.project.runs import live_names
from metatrawl.project.sql import NAMES, as_json, bind_names, fetch_values, json_rows

if TYPE_CHECKING:
    import polars as pl

_IDS = ("sample", "run_id", "run_accession", "run", "sample_name", "id")
LISTED_AS = "listed_as"
"""The column with the ID of a sample's row, where that is the present name of its files and not its own."""
_WELL = re.compile(r"([A-Z])[ :_-]?0*([1-9]\d?)")


@dataclass(frozen=True)
class Added:
    matched: int
    unmatched: list[str]
    """IDs of no sample. Their rows are kept, and hold once samples of these names are registered."""
    columns: list[str]
    without: int
    """How many of the project's samples still have no metadata."""
    privacy: SharedColumns


@dataclass(frozen=True)
class MetadataTable:
    """A user's table, with the ID of each row and the cells of each column as they are stored."""

    path: Path
    rows: list[Row]
    ids: list[str]
    columns: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path, id_column: str | None = None) -> Self:
        id_column, aliases = (id_column, ()) if id_column else ("sample_id", _IDS)
        rows = read_table(path, [id_column], aliases={id_column: aliases})
        headings = list(dict.fromkeys(heading for row in rows for heading in row.cells if heading != id_column))
        if not headings:
            raise InputError(f"{path} has no metadata under its header line")
        return cls(path, rows, [row[id_column] for row in rows], _columns(rows, headings))

    def samples(self, spellings: Mapping[str, str]) -> list[str | None]:
        """Return the sample that each row means, if any. A table that means none is refused."""
        samples = [spellings.get(name) or spellings.get(name.casefold()) for name in self.ids]
        if spellings and not any(samples):
            raise InputError(
                f"No ID of {self.path}, such as {self.ids[0]}, is a sample of the project, such as "
                f"{min(spellings.values())}. If they are in another column, name it with --id-column."
            )
        return samples

    def cells(self, samples: Sequence[str | None], stored: Mapping[str, str]) -> dict[tuple[str, str], tuple[str, int]]:
        """Return each sample's value in each column, with the column's place. Rows that disagree are refused.

        A row whose sample is None is passed over. `stored` has the known columns, by their `heading_key`.
        """
        cells = dict[tuple[str, str], tuple[str, int]]()
        for place, (heading, values) in enumerate(self.columns.items()):
            known = stored.get(heading_key(heading), heading)
            key = heading if known in self.columns else known
            for row, sample, value in zip(self.rows, samples, values, strict=True):
                if sample is None:
                    continue
                earlier, _ = cells.get((sample, key), ("", place))
                if earlier and value and earlier != value:
                    raise row.error(f"{sample} has {value!r} for {key}, but {earlier!r} on an earlier line")
                cells[sample, key] = earlier or value, place
        return cells


def add_metadata(
    db: str | Path,
    table: str | Path,
    id_column: str | None = None,
    *,
    replace: bool = False,
    share: Collection[str] = (),
    unshare: Collection[str] = (),
) -> Added:
    """Set the table's cells, and clear those that it leaves empty. `replace` first forgets all earlier tables.

    The columns in `share` may from now on stand in the report and the networks; those in `unshare` no longer.
    """
    project, read = Project.open(user_path(db)), MetadataTable.read(user_path(table), id_column)
    with project.write() as connection:
        live, samples = live_names(connection), read.samples(spellings_of(_names_and_runs(connection)))
        if replace:
            connection.execute("DELETE FROM sample_metadata")
        store_metadata(connection, read, [sample or name for sample, name in zip(samples, read.ids, strict=True)])
        described = set(fetch_values(connection, "SELECT DISTINCT sample_id FROM sample_metadata"))
        privacy = choose_shared(connection, share, unshare)
    unmatched = list(dict.fromkeys(name for sample, name in zip(samples, read.ids, strict=True) if not sample))
    return Added(len(set(samples) - {None}), unmatched, list(read.columns), len(live - described), privacy)


def share_columns(db: str | Path, share: Collection[str] = (), unshare: Collection[str] = ()) -> SharedColumns:
    """Choose as `add_metadata` does, without a table. With no columns given, it only tells which are private."""
    project = Project.open(user_path(db))
    with project.write() if share or unshare else project.read() as connection:
        return choose_shared(connection, share, unshare)


def _names_and_runs(connection: Connection) -> dict[str, list[str]]:
    samples = {name: list[str]() for name in fetch_values(connection, "SELECT run_id FROM sra_runs")}
    query = "SELECT sample_id, run_accession FROM sample_inputs WHERE run_accession != ''"
    for name, run in connection.execute(query).fetchall():
        samples.setdefault(name, []).append(run)
    return samples


def spellings_of(runs_of_samples: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Map each way to name a sample to its name: that itself and, if unambiguous, its name or run in lower case."""
    meant = defaultdict(set)
    for name, runs in runs_of_samples.items():
        for spelling in (name, *runs):
            meant[spelling.casefold()].add(name)
    unambiguous = {key: min(found) for key, found in meant.items() if len(found) == 1}
    return unambiguous | {name: name for name in runs_of_samples}


def _columns(rows: list[Row], headings: list[str]) -> dict[str, list[str]]:
    keys = [heading_key(heading) for heading in headings]
    columns = {heading: [row.cells.get(heading, "") for row in rows] for heading in headings}
    for name, accepted in ALIASES.items():
        if key := next((key for key in accepted if key in keys), None):
            heading = headings[keys.index(key)]
            if keys.count(key) > 1 or f"{heading} (2)" in headings:
                raise InputError(f"{rows[0].source} has more than one {name} column")
            cells = columns.pop(heading) if key == name else columns[heading]
            given = [row for row, cell in zip(rows, cells, strict=True) if cell and not NO_VALUE.fullmatch(cell)]
            values = dict(zip((row.line for row in given), _standardized(name, given, heading), strict=True))
            columns[name] = [values.get(row.line, "") for row in rows]
    return {name: cells for name, cells in columns.items() if name != "sample_id"}


def _standardized(name: str, rows: list[Row], heading: str) -> list[str]:
    if name == "date":
        return read_dates(rows, heading)
    read = {"well": _well, "control": stored_control}.get(name, Row.__getitem__)
    return [read(row, heading) for row in rows]


def _well(row: Row, heading: str) -> str:
    if not (well := _WELL.fullmatch(row[heading].upper())):
        raise row.error(f"{row[heading]!r} is not a well, such as A1 or A01")
    return f"{well[1]}{well[2]:0>2}"


def forget_metadata(connection: Connection, of_sample: Callable[[str], bool], headings: Iterable[str]) -> None:
    """Clear these columns, for the samples that `of_sample` picks."""
    keys = set(map(heading_key, headings))
    samples, columns = (
        fetch_values(connection, f"SELECT DISTINCT {name} FROM sample_metadata") for name in ("sample_id", "key")
    )
    names = bind_names(filter(of_sample, samples))
    for column in (column for column in columns if heading_key(column) in keys):
        connection.execute(
            f"DELETE FROM sample_metadata WHERE key = $key AND sample_id IN {NAMES}", names | {"key": column}
        )


def store_metadata(connection: Connection, table: MetadataTable, samples: Sequence[str | None]) -> None:
    """Store each row under the name that `samples` gives it, unless that is None."""
    stored = {heading_key(key): key for key in fetch_values(connection, "SELECT DISTINCT key FROM sample_metadata")}
    cells = table.cells(samples, stored)
    given = json_rows("rows", {"sample_id": "VARCHAR", "key": "VARCHAR", "value": "VARCHAR", "place": "INTEGER"})
    new_rows = as_json(
        {"sample_id": sample, "key": key, "value": value, "place": place}
        for (sample, key), (value, place) in cells.items()
    )
    connection.execute(f"CREATE OR REPLACE TEMP TABLE given AS FROM {given}", {"rows": new_rows})
    connection.execute(
        """
        DELETE FROM sample_metadata m USING given g WHERE m.sample_id = g.sample_id AND m.key = g.key;
        INSERT INTO sample_metadata FROM given WHERE value != ''
        """
    )


def read_metadata(connection: Connection, also: Iterable[str] = ()) -> "pl.DataFrame":
    """Return a row for each live sample, and for `also`. The archive's cells fill the user's gaps."""
    columns = Columns.read(connection)
    if doubtful := doubtful_controls(connection, columns):
        event(logging.WARNING, step="metadata", status="warning", samples=len(doubtful), first=doubtful[0], cause=DOUBT)
    for column, values in columns.respelled.items():
        cause = "they differ only in letter case, and are taken as one"
        event(logging.WARNING, step="metadata", status="warning", column=column, values="; ".join(values), cause=cause)
    return as_frame(sorted(live_names(connection).union(also)), columns.joined())


def unmatched_rows(connection: Connection) -> list[str]:
    """Return the IDs that have metadata, but are no sample's."""
    query = "SELECT sample_id FROM sample_metadata EXCEPT SELECT run_id FROM sra_runs ORDER BY ALL"
    return fetch_values(connection, query)


def doubtful_controls(connection: Connection, columns: Columns) -> list[str]:
    """Return the live samples that 2.0.0 may have taken for negative controls by mistake."""
    return sorted(live_names(connection).intersection(columns.doubtful_controls))
