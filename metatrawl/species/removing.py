"""Taking genomes out of the cache."""

from collections.abc import Sequence

from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.many import cached_genomes
from metatrawl.genomes.names import genome_name
from metatrawl.genomes.species_table import editing_species
from metatrawl.screen.contents import sketched_genomes
from metatrawl.screen.database import build_database, require_own_database
from metatrawl.species.adding import OWN_DATABASE
from metatrawl.species.cached import CachedGenomes, Regrouping
from metatrawl.taxonomy.naming import forget


def remove_genomes(cache: GenomeCache, genomes: Sequence[str], threads: int | None = None) -> list[str]:
    """Delete the cache's copies, group their species again, and bring the cache's own sylph database in line."""
    genomes, database = cached_genomes(cache, genomes), cache.folder / OWN_DATABASE
    for genome in genomes:
        cache.require_own_copy(genome)
    screened = {genome_name(each.file): each.c for each in sketched_genomes(database)} if database.exists() else {}
    if is_screened := not screened.keys().isdisjoint(genomes):
        require_own_database(database)
    with editing_species(cache) as table:
        reader = CachedGenomes(cache, threads)
        Regrouping(reader, table).describe(genomes)
        table.removed += [table.genomes[genome].sequence for genome in genomes if genome in table.genomes]
        of_screened = [genome for genome in table.grouping().members if table.grouping().leader(genome) in screened]
        for genome in genomes:
            cache.remove(genome)
            table.sources.pop(genome, None)
        Regrouping(reader, table).update()
    forget(cache.folder, genomes)
    if is_screened:
        kept = [genome for genome in (*screened, *of_screened) if not cache.missing([genome])]
        if leaders := sorted(set(map(table.grouping().leader, kept)) - table.grouping().mixed.keys()):
            build_database(cache, leaders, database, min(screened.values()), threads, skip_small=True)
        else:
            database.unlink()
    return genomes
