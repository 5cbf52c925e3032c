"""Gene statistics. They are in the store, and the catalog has a row for each genome of each sample that has some.

A catalog of version 1 holds the statistics themselves, and they are read there until `moving_genes` has moved them.
Files are read while the connection is open, so that no sync can replace them meanwhile.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from metatrawl.project import statistics
from metatrawl.project.migrations import has_gene_rows
from metatrawl.project.sql import (
    IS_LIVE,
    LIVE_SAMPLES,
    NAMES,
    Connection,
    as_json,
    bind_names,
    fetch_page,
    fetch_values,
    insert_table,
    json_list,
    rows_about,
)
from metatrawl.project.statistics import Wanted
from metatrawl.store.records import GenePart

if TYPE_CHECKING:
    import pyarrow as pa

    from metatrawl.store.gene_stats import GeneStatsFiles

PARTS = "gene_stats_parts"


class GeneStatsFile(NamedTuple):
    """A sample's file, and whether the sample has the raw counts from which it can be made again."""

    sample_id: str
    path: str
    is_raw: bool


def add_parts(connection: Connection, parts: Sequence[GenePart]) -> None:
    import pyarrow as pa  # commands that commit nothing start without it

    if parts:
        insert_table(connection, PARTS, pa.table(list(zip(*parts, strict=True)), names=GenePart._fields))


def forget_parts(connection: Connection, samples: Iterable[str]) -> set[str]:
    """Delete these samples' rows, and return the files that they named."""
    query = f"DELETE FROM {PARTS} WHERE sample_id IN {NAMES} RETURNING file"
    return set(fetch_values(connection, query, bind_names(samples)))


def parts_of_sample(connection: Connection, sample_id: str, genome: str | None = None) -> list[GenePart]:
    """Return a sample's parts by genome, even if it is deleted."""
    condition, parameters = rows_about(genome, sample_id)
    rows = connection.execute(f"FROM {PARTS} WHERE {condition} ORDER BY genome", parameters).fetchall()
    return list(map(GenePart._make, rows))


def gene_stats_files(connection: Connection, sample_id: str | None = None) -> list[GeneStatsFile]:
    """Return the files of all live samples, or of one."""
    condition, parameters = rows_about(None, sample_id)
    query = f"""
        SELECT DISTINCT sample_id, file, counts_kind = 'raw' FROM {LIVE_SAMPLES} JOIN {PARTS} USING (sample_id)
        WHERE {condition} ORDER BY ALL
    """
    return list(map(GeneStatsFile._make, connection.execute(query, parameters).fetchall()))


def gene_stats_of_sample(connection: Connection, files: "GeneStatsFiles", sample_id: str) -> "pa.Table":
    """Return one sample's rows by genome, without the column `sample_id`."""
    if has_gene_rows(connection):
        return statistics.statistics_of_sample(connection, "gene_stats", sample_id)
    return files.read_all(parts_of_sample(connection, sample_id))


def count_gene_rows(connection: Connection, wanted: Wanted) -> "pa.Table":
    """Return the `sample_id` and `genome` of each wanted part of a live sample, and how many `_rows` must be read."""
    if has_gene_rows(connection):
        return statistics.count_rows(connection, "gene_stats", wanted)
    condition, parameters = rows_about(wanted.genome, wanted.sample_id)
    query = f"SELECT sample_id, genome, genes AS _rows FROM {PARTS} WHERE {IS_LIVE} AND {condition} ORDER BY ALL"
    return fetch_page(connection, query, parameters)


def read_gene_page(
    connection: Connection,
    files: "GeneStatsFiles",
    wanted: Wanted,
    columns: Sequence[str],
    samples: Iterable[str],
    genomes: Iterable[str],
) -> list["pa.Table"]:
    """Return the wanted rows of these samples, if they are live, on these genomes, by sample, genome and gene."""
    import pyarrow.compute as pc

    if has_gene_rows(connection):
        return [statistics.read_page(connection, "gene_stats", wanted, columns, samples, genomes, {})]
    query = f"""
        FROM {PARTS} WHERE {IS_LIVE} AND sample_id IN {json_list("samples")} AND genome IN {json_list("genomes")}
        ORDER BY sample_id, genome
    """
    rows = fetch_page(connection, query, {"samples": as_json(samples), "genomes": as_json(genomes)}).to_pylist()
    parts = [GenePart(**row) for row in rows]
    if wanted.gene is None:
        return [files.read(part, columns, by_name=True) for part in parts]
    tables = (files.read(part, ["gene", *columns]) for part in parts)
    return [table.filter(pc.equal(table["gene"], wanted.gene)) for table in tables]
