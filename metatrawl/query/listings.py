"""The lists of a project's genomes and samples."""

import duckdb
import polars as pl

from metatrawl.errors import InputError
from metatrawl.project.catalog import Project
from metatrawl.query.base import Query
from metatrawl.query.selection import LIVE, read_frame

_SAMPLES = """
    SELECT r.run_id AS sample_id, r.run_id, coalesce(s.status, r.status) AS status,
           coalesce(s.created_at, r.added_at) AS created_at, coalesce(s.updated_at, r.updated_at) AS updated_at,
           engine, counts_kind, reads_in, reads_mapped, reads_filtered, flags
    FROM sra_runs r LEFT JOIN samples s USING (run_id)
    WHERE r.status != 'deleted' {condition}
"""


def genomes(project: Project, pattern: str | None) -> Query:
    sql = f"FROM (SELECT DISTINCT genome FROM genome_stats WHERE {LIVE}) LEFT JOIN genome_names USING (genome)"
    return _listing(project, sql, ("genome", "name"), pattern)


def samples(project: Project, pattern: str | None, complete_only: bool) -> Query:
    sql = _SAMPLES.format(condition="AND s.status = 'complete'" if complete_only else "")
    return _listing(project, sql, ("sample_id",), pattern)


def _listing(project: Project, sql: str, searched: tuple[str, ...], pattern: str | None) -> Query:
    """In the order of the first of the columns in which the pattern is looked for."""
    if pattern:
        try:
            with duckdb.connect() as connection:
                connection.execute("SELECT regexp_matches('', ?)", [pattern])
        except duckdb.InvalidInputException as error:
            raise InputError(f"the pattern {pattern!r} is not a regular expression: {error}") from error

    def read(ending: str) -> pl.DataFrame:
        matches = " OR ".join(f"regexp_matches({column}, $1)" for column in searched)
        return read_frame(project, f"FROM ({sql}) WHERE {matches} {ending}", [pattern or ""])

    return Query(lambda: read("LIMIT 0").schema, lambda scan: [read(f"ORDER BY {searched[0]}")])
