"""Which genomes a project's samples have counts on."""

from metatrawl.project.catalog import Project
from metatrawl.project.sql import LIVE_SAMPLES


def genomes_in_use(project: Project) -> dict[str, int]:
    """The number of samples on each genome, the most used first."""
    query = f"""
        SELECT genome, count(*) AS samples FROM sample_genomes
        SEMI JOIN (SELECT sample_id FROM {LIVE_SAMPLES}) USING (sample_id)
        GROUP BY genome ORDER BY samples DESC, genome
    """
    with project.read() as connection:
        return dict(connection.execute(query).fetchall())
