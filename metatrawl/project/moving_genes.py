"""Moving the gene statistics of a catalog of version 1 into the store. This ends its upgrade to version 2.

The table `gene_stats` stays whole, and readers use it, until every sample has its file and its parts. Then the catalog
is written anew without it. After a kill, the next writer goes on with the samples that are left.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from metatrawl.errors import DamagedFileError
from metatrawl.log import event
from metatrawl.project.catalog import Project
from metatrawl.project.gene_stats import PARTS, add_parts, forget_parts
from metatrawl.project.migrations import has_gene_rows
from metatrawl.project.rewriting import rewrite_catalog
from metatrawl.project.sql import Connection, fetch_table
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.store.records import GenePart

ROWS_BETWEEN_COMMITS = 50_000_000
_MEMORY_LIMIT = "300MB"  # or DuckDB would keep all that it reads, up to most of the machine's memory


class _Place(NamedTuple):
    """Between which row ids a sample's rows lie, and how many there are."""

    sample_id: str
    first: int
    last: int
    rows: int


def move_gene_rows(project: Project) -> None:
    """Do whatever is left of the move. The caller holds the lock that keeps other writers waiting."""
    files = GeneStatsFiles(project.store)
    with project.read() as connection:
        if not has_gene_rows(connection):
            return
        moved_before = connection.execute(f"SELECT DISTINCT sample_id, file FROM {PARTS}").fetchall()
    if spoilt := [sample_id for sample_id, path in moved_before if not _is_whole(files, path)]:
        with project.write_catalog_alone() as connection:
            forget_parts(connection, spoilt)
    # A commit may make DuckDB close the gaps that deleted rows have left. Shifted samples take another round.
    while places := _find_the_rest(project):
        samples_left = len(places)
        for batch in _batches(places):
            event(step="upgrade", status="moving_gene_statistics", samples_left=samples_left)
            with project.read() as connection:
                parts = list(_write_files(connection, files, "gene_stats", batch))
            with project.write_catalog_alone() as connection:
                add_parts(connection, parts)
            samples_left -= len(batch)
    rewrite_catalog(project, without_table="gene_stats")


def move_gene_rows_at_once(connection: Connection, files: GeneStatsFiles, table: str) -> None:
    """Give a catalog that is not yet in use the parts for the rows of a table like version 1's `gene_stats`."""
    for batch in _batches(_places(connection, table)):
        add_parts(connection, list(_write_files(connection, files, table, batch)))


def _is_whole(files: GeneStatsFiles, path: str) -> bool:
    try:
        files.check(path)
    except DamagedFileError:
        return False
    return True


def _find_the_rest(project: Project) -> list[_Place]:
    with project.read() as connection:
        query = f"SELECT (SELECT count(*) FROM gene_stats) = (SELECT coalesce(sum(genes), 0) FROM {PARTS})"
        ((all_moved,),) = connection.execute(query).fetchall()
        places = [] if all_moved else _places(connection, "gene_stats")
    if not all_moved and not places:  # never drop the table on a doubt
        raise DamagedFileError(f"{project.path} is damaged: its tables gene_stats and {PARTS} do not agree")
    return places


def _places(connection: Connection, table: str) -> list[_Place]:
    """Find the samples that have no parts yet. A sample is then read by its row ids, which skips all other rows."""
    connection.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'")
    query = f"""
        FROM (SELECT sample_id, min(rowid), max(rowid), count(*) FROM {table} GROUP BY sample_id)
        ANTI JOIN {PARTS} USING (sample_id) ORDER BY 2
    """
    return list(map(_Place._make, connection.execute(query).fetchall()))


def _batches(places: Sequence[_Place]) -> Iterator[list[_Place]]:
    with_totals = zip(accumulate(place.rows for place in places), places, strict=True)
    for _, batch in groupby(with_totals, lambda pair: pair[0] // ROWS_BETWEEN_COMMITS):
        yield [place for _, place in batch]


def _write_files(
    connection: Connection, files: GeneStatsFiles, table: str, places: Iterable[_Place]
) -> Iterator[GenePart]:
    """One sample is in memory at a time. Those that are no longer in their places are passed over."""
    connection.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'")
    for sample_id, first, last, expected in places:
        query = (
            f"SELECT * EXCLUDE sample_id FROM {table} WHERE rowid BETWEEN {first} AND {last} AND sample_id = $sample"
        )
        if len(rows := fetch_table(connection, query, {"sample": sample_id})) == expected:
            genes_ids = connection.execute(
                "SELECT genome, genes_id FROM sample_genomes WHERE sample_id = ?", [sample_id]
            )
            files.write(encoded := files.encode(sample_id, rows, dict(genes_ids.fetchall())))
            yield from encoded.parts
