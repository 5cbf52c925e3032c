"""The lists of a project's genomes and samples."""

from functools import partial

import duckdb
import pyarrow as pa

from metatrawl.errors import InputError
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.listings import list_genomes, list_samples
from metatrawl.project.marked import marked_without_files
from metatrawl.project.names import read_taxa
from metatrawl.query.base import Query
from metatrawl.query.scope import read_frame


def genomes(project: Project, pattern: str | None) -> Query:
    read = partial(list_genomes, pattern=_checked(pattern))
    return Query(
        lambda: read_frame(project, read, {}).schema, lambda scan: [read_frame(project, read, read_taxa(project))]
    )


def samples(project: Project, pattern: str | None, complete_only: bool) -> Query:
    read = partial(list_samples, pattern=_checked(pattern), complete_only=complete_only)

    def read_all(connection: Connection) -> pa.Table:
        return read(connection, without_files=marked_without_files(project, connection))

    return Query(lambda: read_frame(project, read, limit=0).schema, lambda scan: [read_frame(project, read_all)])


def _checked(pattern: str | None) -> str:
    """Refuse a bad regular expression now, and not when the rows are read. No pattern matches everything."""
    if pattern:
        try:
            with duckdb.connect() as connection:
                connection.execute("SELECT regexp_matches('', ?)", [pattern])
        except duckdb.InvalidInputException as error:
            raise InputError(f"the pattern {pattern!r} is not a regular expression: {error}") from error
    return pattern or ""
