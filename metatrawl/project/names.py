"""The taxa and names of a project's genomes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from metatrawl.genomes.names import Organism
from metatrawl.project.catalog import Connection, Project, remembered
from metatrawl.project.sources import GenomeSources
from metatrawl.project.sql import IS_LIVE, as_json, fetch_values, json_rows
from metatrawl.taxonomy.matching import Lineages, match_tables
from metatrawl.taxonomy.naming import Taxon, label, look_up, name_cached, taxon_of
from metatrawl.taxonomy.public import public_id


def read_taxa(project: Project, genomes: Iterable[str] | None = None) -> dict[str, Taxon]:
    """Return a taxon for each of these genomes, or for those of all live samples."""
    with project.read() as connection:
        wanted = _profiled_genomes(connection) if genomes is None else list(genomes)
        ensembl, sources = read_organisms(connection), GenomeSources.from_settings(project, remembered(connection))
    # A fixed reference's bin.1 need not be the cache's bin.1, but an accession means the same everywhere.
    apart = [genome for genome in wanted if sources.reference and not public_id(genome)]
    lineages = look_up([project.store_folder], apart)
    taxa = {genome: taxon_of(lineages.get(genome), ensembl.get(genome)) for genome in apart}
    taxa |= name_cached(sources.cache, [name for name in wanted if name not in taxa], project.store_folder, ensembl)
    return {genome: taxa[genome] for genome in wanted}


def genome_labels(project: Project, genomes: Iterable[str]) -> dict[str, str]:
    """Return how a sentence names each genome: by its name and its id."""
    return {genome: label(genome, taxon) for genome, taxon in read_taxa(project, genomes).items()}


def known_genomes(project: Project) -> dict[str, Path | None]:
    """Return the genomes of the samples, and of the fixed reference or else the cache, with their source files."""
    with project.read() as connection:
        genomes: dict[str, Path | None] = dict.fromkeys(_profiled_genomes(connection))
        sources = GenomeSources.from_settings(project, remembered(connection))
    if sources.reference:
        from metatrawl.genomes.parsing import read_stb  # it loads NumPy

        stb = sources.reference.stb
        return genomes | dict.fromkeys(genome for _, genome in (read_stb(stb) if stb.exists() else ()))
    for genome in sources.cache.genomes():
        origin = sources.cache.origin(genome)
        genomes[genome] = Path(origin.source) if origin and Path(origin.source).is_absolute() else None
    return genomes


def add_taxonomy(project: Project, tables: Sequence[Path]) -> Lineages:
    """Name the project's genomes from these tables. If one is bad or matches no genome, nothing changes."""
    with project.read() as connection:
        is_fixed = bool(GenomeSources.from_settings(project, remembered(connection)).reference)
    lineages = match_tables(tables, known_genomes(project), more_to_come=not is_fixed)
    lineages.store(project.store_folder)
    return lineages


def read_organisms(connection: Connection) -> dict[str, Organism]:
    """Return what Ensembl said of each genome."""
    rows = connection.execute("SELECT genome, taxon_id, name FROM genome_names").fetchall()
    return {genome: Organism(*described) for genome, *described in rows}


def name_genomes(connection: Connection, organisms: Mapping[str, Organism]) -> None:
    """Store the taxon and name of each genome, in the place of what was known."""
    rows = json_rows("rows", {"genome": "VARCHAR", "taxon_id": "BIGINT", "name": "VARCHAR"})
    connection.execute(
        f"INSERT OR REPLACE INTO genome_names FROM {rows}",
        {"rows": as_json({"genome": genome, **vars(organism)} for genome, organism in organisms.items())},
    )


TAXA = json_rows("taxa", {"genome": "VARCHAR", "taxon_id": "BIGINT", "name": "VARCHAR", "lineage": "VARCHAR"})
"""A table of genomes and their taxa, for a query that is given `bind_taxa`."""


def bind_taxa(taxa: Mapping[str, Taxon]) -> dict[str, str]:
    return {"taxa": as_json({"genome": genome, **vars(taxon)} for genome, taxon in taxa.items())}


def _profiled_genomes(connection: Connection) -> list[str]:
    return fetch_values(connection, f"SELECT DISTINCT genome FROM genome_stats WHERE {IS_LIVE} ORDER BY genome")
