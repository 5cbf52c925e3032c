"""Samples that are marked to be profiled or imported again. Until then they keep their rows, if not their files."""

from functools import cache

from metatrawl.project.catalog import Connection, Project
from metatrawl.project.runs import PENDING
from metatrawl.project.sql import LIVE_SAMPLES, fetch_values

FILES_ARE_GONE = "its stored files are gone, and it is marked to be made again; run sync-profile, or import it again"

_MARKED = f"""(
    SELECT sample_id, profile_file FROM {LIVE_SAMPLES}
    WHERE if(counts_kind = 'raw', r.status IN {PENDING}, s.updated_at = 0)
)"""


def marked_samples(connection: Connection) -> set[str]:
    """Return the live samples that have a profile and wait for a new one."""
    return set(fetch_values(connection, f"SELECT sample_id FROM {_MARKED}"))


def marked_without_files(project: Project, connection: Connection) -> set[str]:
    """Return the marked samples of which the store lacks a file. A query passes over them, and reads the others."""
    if not marked_samples(connection):
        return set()
    query = f"""
        SELECT sample_id, list(DISTINCT profile_file) || list(DISTINCT file),
               list(DISTINCT reference_id), list(DISTINCT g.genes_id)
        FROM {_MARKED} JOIN sample_genomes g USING (sample_id) LEFT JOIN gene_stats_parts USING (sample_id, genome)
        GROUP BY sample_id
    """
    store = project.store
    is_stored = cache(lambda kind, content_id: content_id is None or store.path(kind, content_id).exists())
    return {
        name
        for name, own_files, references, genes in connection.execute(query).fetchall()
        if not (
            all((store.folder / file).exists() for file in own_files if file)
            and all(is_stored("references", content_id) for content_id in references)
            and all(is_stored("genes", content_id) for content_id in genes)
        )
    }
