"""Which genomes a project's samples have counts on."""

from collections.abc import Collection

from metatrawl.genomes.species_table import Grouping
from metatrawl.project.catalog import Project
from metatrawl.project.inputs import users_of_genomes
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


def samples_on_lesser_genomes(project: Project, grouping: Grouping, used: Collection[str]) -> set[str]:
    """The samples that were mapped to another cached genome of a species than the one that most samples use."""
    if len(set(map(grouping.representative, used))) == len(used):
        return set()
    ranked = [genome for genome in genomes_in_use(project) if genome in used]
    most_used = {grouping.representative(genome): genome for genome in reversed(ranked)}
    with project.read() as connection:
        return {name for name, *_ in users_of_genomes(connection, set(ranked) - set(most_used.values()))}
