"""What the catalog knows of the samples that could enter a genome's matrix. `matrix.selection` chooses among them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from metatrawl.project.profiles import STORED_COLUMNS
from metatrawl.project.sql import ISOLATES, LIVE_SAMPLES, NAMES, Connection, bind_names, fetch_table, rows_about

if TYPE_CHECKING:
    import pyarrow as pa

# A sample with no row of abundance at all was never screened, so its abundance is unknown.
_WAS_SCREENED = "sample_id IN (SELECT sample_id FROM sylph_abundance)"


class GenomeDigest(NamedTuple):
    """How many live `samples` have counts on a genome, and a number that changes whenever its candidates do."""

    genome: str
    samples: int
    digest: int


def read_candidates(connection: Connection, genomes: Sequence[str]) -> "pa.Table":
    """Return a row for each sample with counts on each of the genomes, deleted ones too, by genome and sample.

    It has the STORED_COLUMNS, whether the genome was `measured`, and under each filter's name the value that it judges.
    That is null where the filter does not apply, as those of depth and abundance do not to an isolate.
    """
    rows, parameters = rows_about(genomes)
    query = f"""
        SELECT {STORED_COLUMNS}, measured,
               CASE WHEN has_reads THEN coalesce(coverage, 0) END AS min_coverage,
               coalesce(breadth, 0) AS min_breadth,
               CASE WHEN has_reads THEN coalesce(ber, 0) END AS min_ber,
               CASE WHEN has_reads AND {_WAS_SCREENED} THEN coalesce(abundance, 0) END AS min_sylph_abundance
        FROM (SELECT *, sample_id NOT IN {ISOLATES} AS has_reads FROM sample_genomes WHERE {rows})
        LEFT JOIN (SELECT *, true AS measured FROM genome_stats WHERE {rows}) USING (sample_id, genome)
        LEFT JOIN (SELECT sample_id, genome, max(abundance) AS abundance FROM sylph_abundance WHERE {rows} GROUP BY ALL)
            USING (sample_id, genome)
        ORDER BY genome, sample_id
    """
    return fetch_table(connection, query, parameters)


def digest_genomes(
    connection: Connection, genomes: str | Sequence[str] | None, outdated: Iterable[str]
) -> list[GenomeDigest]:
    """Hash all that each genome's candidates are made of, and which of them are among the `outdated` samples."""
    rows, parameters = rows_about(genomes)
    # DuckDB's hash of a row is nearly linear in its cells, so it is hashed again before the rows are summed.
    query = f"""
        WITH live AS (
            SELECT sample_id, hash(sample_id, engine, settings, counts_kind, error_model, {_WAS_SCREENED}) AS made
            FROM {LIVE_SAMPLES}
        ), cells AS (
            SELECT sample_id, genome, 1 AS kind, hash(digest, genes_id) AS content FROM sample_genomes WHERE {rows}
            UNION ALL SELECT sample_id, genome, 2, hash(coverage, breadth, ber) FROM genome_stats WHERE {rows}
            UNION ALL SELECT sample_id, genome, 3, hash(abundance) FROM sylph_abundance WHERE {rows}
            UNION ALL SELECT sample_id, genome, 4, 0 FROM sample_genomes WHERE {rows} AND sample_id IN {NAMES}
        )
        SELECT genome, count_if(kind = 1) AS samples, sum(hash(hash(made, kind, content)))
        FROM cells JOIN live USING (sample_id) GROUP BY genome HAVING samples > 0 ORDER BY genome
    """
    return list(map(GenomeDigest._make, connection.execute(query, parameters | bind_names(outdated)).fetchall()))
