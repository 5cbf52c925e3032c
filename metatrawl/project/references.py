"""Which stored sequence stands for each of a project's genomes."""

from metatrawl.project.catalog import Connection
from metatrawl.project.sql import IS_LIVE


def best_covered_references(connection: Connection) -> dict[str, str]:
    """For each genome of the live samples, the id of the reference on which they cover most positions."""
    query = f"""
        SELECT genome, first(reference_id ORDER BY positions DESC, reference_id) FROM (
            SELECT genome, reference_id, sum(positions) AS positions FROM sample_genomes WHERE {IS_LIVE} GROUP BY ALL
        ) GROUP BY genome ORDER BY genome
    """
    return dict(connection.execute(query).fetchall())
