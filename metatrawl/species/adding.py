"""Adding a user's genomes to the cache: check them all, then copy and group them.

With nothing new, no genome is read and NumPy is not loaded.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.finding import find_files, is_fasta_name, require_genome
from metatrawl.genomes.gene_files import annotation_of, is_annotation_name
from metatrawl.genomes.many import annotate_all, cached_genomes
from metatrawl.genomes.species_table import SpeciesTable, check_species_ani, editing_species, read_species
from metatrawl.io.fingerprints import digest, stamp, touch_stamp
from metatrawl.io.limits import check_name
from metatrawl.log import left_out
from metatrawl.process.parallel import ordered_map
from metatrawl.species.cached import CachedGenomes, Regrouping
from metatrawl.species.quality import is_quality_table, read_quality
from metatrawl.taxonomy.matching import is_summary
from metatrawl.taxonomy.naming import forget

OWN_DATABASE = "genomes.syldb"


@dataclass(frozen=True)
class FoundGenomes:
    """Genomes that have passed every check. `others` are the other files in their folders.

    `stamps` are of the files that are new to the cache or were touched since, taken before they were read.
    """

    files: Mapping[str, Path]
    others: Sequence[Path]
    quality: Mapping[str, float]
    stamps: Mapping[str, str]
    replace: bool


class AddedGenomes(NamedTuple):
    """`species` counts those of the genomes that were given."""

    new: int
    already_cached: int
    species: int


def find_genomes(
    cache: GenomeCache,
    paths: Sequence[Path],
    quality: Sequence[Path] = (),
    name: str | None = None,
    replace: bool = False,
    threads: int | None = None,
) -> FoundGenomes:
    """Find and check the genomes in these files and folders, and read their quality. Nothing is written."""
    files, others = find_files(paths, cache)
    if name and len(files) > 1:
        raise InputError("--name goes with one FASTA file")
    files = {name or genome: file for genome, file in files.items()}
    scores = read_quality(quality, others, files)
    known = read_species(cache).sources
    stamps = {genome: touch_stamp(file, *filter(None, [annotation_of(file)])) for genome, file in files.items()}
    stamps = {genome: now for genome, now in stamps.items() if known.get(genome) != _source_stamp(cache, genome, now)}

    def check(genome: str) -> None:
        from metatrawl.genomes.annotation import given_genes

        check_name(genome, "genome", files[genome])
        require_genome(files[genome])
        given_genes(files[genome])
        cache.has_already(genome, files[genome], replace=replace)

    list(ordered_map(check, stamps, threads or os.cpu_count() or 1))
    if stamps:
        _name_unused([file for file in others if not (is_fasta_name(file) or is_annotation_name(file))])
    return FoundGenomes(files, others, scores, stamps, replace)


def add_genomes(
    cache: GenomeCache,
    found: FoundGenomes,
    species_ani: float | None = None,
    threads: int | None = None,
    call_genes: bool = True,
) -> AddedGenomes:
    """Copy the genomes, group them, and call the genes of representatives. `species_ani` becomes the cache's own."""
    check_species_ani(species_ani)
    genomes = CachedGenomes(cache, threads)

    def copy(genome: str) -> bool:
        return cache.add(genome, found.files[genome], replace=found.replace)

    with editing_species(cache) as table:
        table.ani = table.ani if species_ani is None else species_ani
        were_copied = ordered_map(copy, found.stamps, genomes.threads)
        copied = [genome for genome, is_new in zip(found.stamps, were_copied, strict=True) if is_new]
        forget(cache, copied if found.replace else ())
        regrouping = Regrouping(genomes, table)
        regrouping.describe(found.files, just_copied=copied)
        for genome, source in found.stamps.items():
            if not (origin := cache.intact_origin(genome)) or origin.source != "ncbi":
                table.sources[genome] = _source_stamp(cache, genome, source)
        rescored = _note_quality(table, found.quality)
        regrouping.update()
        regrouping.promote_better({*found.stamps, *rescored})
    representatives = sorted(set(map(table.grouping().representative, found.files)))
    if call_genes:
        # Of an untouched genome, no file is read to see whether it is ready.
        due = [g for g in representatives if g in found.stamps or not all(map(Path.exists, cache.files(g)))]
        annotate_all(cache, [genome for genome in due if not cache.missing([genome])], threads)
    return AddedGenomes(len(copied), len(found.files) - len(copied), len(representatives))


def genomes_to_screen(cache: GenomeCache, threads: int | None = None, listed: Path | None = None) -> list[str]:
    """One genome for each species of the listed genomes, or else of all. Any that are not grouped yet are grouped."""
    names = cached_genomes(cache, listed=listed)
    with editing_species(cache) as table:
        Regrouping(CachedGenomes(cache, threads), table).update()
    return sorted(set(map(table.grouping().leader, names)))


def current_database(cache: GenomeCache, threads: int | None = None) -> Path:
    """The cache's own sylph database of the user's species. It is built unless it is current."""
    path = cache.folder / OWN_DATABASE
    names = genomes_to_screen(cache, threads)
    with editing_species(cache) as table:
        # Genomes that a sync has fetched are screened for by the database that named them.
        names = [genome for genome in names if table.is_own(genome)] or names
        marks = {genome: cache.mark(genome) for genome in names}
        if table.database != digest(marks, stamp(path)):
            from metatrawl.screen.database import build_database, require_own_database

            require_own_database(path)
            for genome in build_database(cache, names, path, threads=threads, skip_small=True):
                left_out("it is too small for sylph to find", genome=genome)
            table.database = digest(marks, stamp(path))
    return path


def _name_unused(files: Sequence[Path]) -> None:
    """Log one line for each ending, since the folders of binners and CheckM hold thousands of files."""
    by_ending = defaultdict(list)
    for file in files:
        if not (is_summary(file) or is_quality_table(file)):
            by_ending[file.suffix].append(file)
    for first, *more in by_ending.values():
        left_out("it is no genome, by its ending", file=first, **({"and_others": len(more)} if more else {}))


def _source_stamp(cache: GenomeCache, genome: str, of_source: str) -> str:
    """Changes if the user's file or the cache's copy is touched."""
    return f"{of_source} {touch_stamp(cache.fasta(genome))}"


def _note_quality(table: SpeciesTable, quality: Mapping[str, float]) -> list[str]:
    """Returns the genomes of the species in which a quality has changed."""
    changed = [genome for genome, old in table.genomes.items() if quality.get(genome, old.quality) != old.quality]
    for genome in changed:
        table.genomes[genome] = table.genomes[genome]._replace(quality=quality[genome])
    grouping = table.grouping()
    leaders = set(map(grouping.leader, changed))
    return [genome for genome in grouping.members if grouping.leader(genome) in leaders]
