"""Adding a user's genomes to the cache: check them all, then copy and group them.

With nothing new, no genome is read and NumPy is not loaded.
"""

import logging
import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.finding import find_files, is_fasta_name, plain_path, require_genome
from metatrawl.genomes.gene_files import annotation_of, is_annotation_name
from metatrawl.genomes.many import annotate_all, cached_genomes
from metatrawl.genomes.species_table import OtherFile, SpeciesTable, check_species_ani, editing_species, read_species
from metatrawl.io.fingerprints import digest, stamp
from metatrawl.io.limits import check_name
from metatrawl.log import event, left_out
from metatrawl.process.parallel import ordered_map
from metatrawl.species.cached import CachedGenomes, Regrouping
from metatrawl.species.identifying import (
    GenomeFiles,
    Identifier,
    file_stamp,
    source_stamp,
    sources_of_genomes,
)
from metatrawl.species.quality import is_quality_table, read_quality
from metatrawl.taxonomy.matching import is_summary
from metatrawl.taxonomy.naming import forget

OWN_DATABASE = "genomes.syldb"
_MOST_PREPARED_AHEAD = 500  # samples hold few of a catalogue's species, and calling all their genes takes hours
_GENOMES_NAMED = 10


@dataclass(frozen=True)
class FoundGenomes:
    """Genomes that have passed every check. `others` are the other files in their folders.

    `stamps` are of the files that are new to the cache or were touched since, taken before they were read.
    `changed` are the genomes whose followed file has another sequence now. `not_copied` are the files that were read
    and need not be copied.
    """

    files: Mapping[str, Path]
    others: Sequence[Path]
    quality: Mapping[str, float]
    stamps: Mapping[str, str]
    replace: bool
    changed: Collection[str]
    not_copied: Mapping[Path, OtherFile]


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
    follow: bool = False,
) -> FoundGenomes:
    """Find and check the genomes in these files and folders, and read their quality. Nothing is written.

    With `follow`, the paths are those that a project looks at on every run, and a file that has changed is taken again.
    """
    subfolders, others = find_files(paths, cache)
    if name and len(subfolders) > 1:
        raise InputError("--name goes with one FASTA file")
    table, threads = read_species(cache), threads or os.cpu_count() or 1
    sources = sources_of_genomes(cache, subfolders)
    if name:
        found = GenomeFiles({name: next(iter(subfolders))})
    else:
        found = Identifier(cache, table, threads, follow, replace).identify(subfolders, sources)
    for file, note in found.others.items():
        if note.cause:
            left_out(note.cause, file=file)
    copies = {note.genome: file for file, note in reversed(found.others.items()) if note.genome}
    if not (files := copies | found.files) and not follow:
        raise InputError(f"{paths[0]} holds no genome")
    scores = read_quality(quality, others, files)
    stamps = {genome: file_stamp(file) for genome, file in found.files.items()}
    moved = {genome for genome in stamps.keys() & sources if sources[genome] != plain_path(files[genome])}
    stamps = {g: now for g, now in stamps.items() if g in moved or table.sources.get(g) != source_stamp(cache, g, now)}

    not_copied = {file: note for file, note in found.others.items() if file not in found.unread}
    list(ordered_map(_check_file, [file for file, note in not_copied.items() if note.genome], threads))

    def check(genome: str) -> bool:
        """Whether a followed file has changed."""
        check_name(genome, "genome", file := files[genome])
        _check_file(file)
        may_change = follow and sources.get(genome) == plain_path(file) and not cache.was_copied_from(genome, file)
        return not cache.has_already(genome, file, replace=replace or may_change) and may_change

    changed = {genome for genome, differs in zip(stamps, ordered_map(check, stamps, threads), strict=True) if differs}
    if stamps:
        _name_unused([file for file in others if not (is_fasta_name(file) or is_annotation_name(file))])
    if follow:
        _name_gone(cache, paths, {genome: file for genome, file in sources.items() if genome not in files})
    return FoundGenomes(files, others, scores, stamps, replace, changed, not_copied)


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
        if genome in found.changed:
            cache.set_aside_users_genes(genome)
            cause = "its file has changed; tables of quality or taxonomy that are older should be made again"
            event(logging.WARNING, genome=genome, step="cache", status="replaced", cause=cause)
        is_new = cache.add(genome, found.files[genome], replace=found.replace or genome in found.changed)
        cache.note_source(genome, found.files[genome])
        return is_new

    with editing_species(cache) as table:
        table.ani = table.ani if species_ani is None else species_ani
        were_copied = ordered_map(copy, found.stamps, genomes.threads)
        copied = [genome for genome, is_new in zip(found.stamps, were_copied, strict=True) if is_new]
        forget(cache.folder, copied if found.replace else found.changed)
        regrouping = Regrouping(genomes, table)
        regrouping.describe(found.files, just_copied=copied)
        _put_back(table, copied)
        _note_other_files(cache, table, found)
        for genome, source in found.stamps.items():
            if not (origin := cache.intact_origin(genome)) or origin.source != "ncbi":
                table.sources[genome] = source_stamp(cache, genome, source)
        rescored = _note_quality(table, found.quality)
        regrouping.update()
        regrouping.promote_better({*found.stamps, *rescored})
    representatives = sorted(set(map(table.grouping().representative, found.files)) - table.grouping().mixed.keys())
    _name_unused_annotations(cache, table, {*found.stamps, *(note.genome for note in found.not_copied.values())})
    if call_genes and len(representatives) > _MOST_PREPARED_AHEAD:
        reason = "of so many species, genes are called when a sample first holds the genome"
        event(step="prodigal", status="deferred", species=len(representatives), reason=reason)
    elif call_genes:
        # Of an untouched genome, no file is read to see whether it is ready.
        due = [g for g in representatives if g in found.stamps or not all(map(Path.exists, cache.files(g)))]
        annotate_all(cache, due := [genome for genome in due if not cache.missing([genome])], threads)
        for genome in due:
            from metatrawl.store.parsed import ParsedGenome  # NumPy loads only if there is something to do

            ParsedGenome.of(cache, genome)  # so that no sync has to
    return AddedGenomes(len(copied), len(found.files) - len(copied), len(representatives))


def genomes_to_screen(cache: GenomeCache, threads: int | None = None, listed: Path | None = None) -> list[str]:
    """One genome for each species of the listed genomes, or else of all. Any that are not grouped yet are grouped."""
    names = cached_genomes(cache, listed=listed)
    with editing_species(cache) as table:
        Regrouping(CachedGenomes(cache, threads), table).update()
    return sorted(set(map(table.grouping().leader, names)) - table.grouping().mixed.keys())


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


def _check_file(file: Path) -> None:
    from metatrawl.genomes.annotation import given_genes

    require_genome(file)
    given_genes(file)


def _name_unused(files: Sequence[Path]) -> None:
    """Log one line for each ending, since the folders of binners and CheckM hold thousands of files."""
    by_ending = defaultdict(list)
    for file in files:
        if not (is_summary(file) or is_quality_table(file)):
            by_ending[file.suffix].append(file)
    for first, *more in by_ending.values():
        left_out("it is no genome, by its ending", file=first, **({"and_others": len(more)} if more else {}))


def _name_gone(cache: GenomeCache, paths: Sequence[Path], sources: Mapping[str, Path]) -> None:
    """Tell of the genomes whose files were in these folders."""
    folders = set(map(plain_path, paths))
    if gone := [g for g, file in sources.items() if not folders.isdisjoint(file.parents) and not file.exists()]:
        command = shlex.join(["metatrawl", "cache", "remove", "--cache-dir", str(cache.folder), *gone[:_GENOMES_NAMED]])
        cause = f"the file is gone, but the cache's copy is still used; to take it out, run {command}"
        more = {"and_others": len(gone) - 1} if gone[1:] else {}
        event(logging.WARNING, file=sources[gone[0]], **more, step="genomes", status="warning", cause=cause)


def _name_unused_annotations(cache: GenomeCache, table: SpeciesTable, touched: Collection[str]) -> None:
    grouping = table.grouping()
    species = set(map(grouping.representative, touched))
    for representative, members in grouping.members_of().items() if touched else ():
        lacks_one = representative in species and not cache.has_annotation(representative)
        if lacks_one and (annotated := next(filter(cache.has_annotation, members), None)):
            cause = f"samples are mapped to {representative}, which has none; annotate that one to get its products"
            left_out(cause, annotation_of=annotated)


def _put_back(table: SpeciesTable, copied: Sequence[str]) -> None:
    """Genomes that were removed and are added again count as any others."""
    if back := {table.genomes[genome].sequence for genome in copied if genome in table.genomes} & set(table.removed):
        table.removed = [sequence for sequence in table.removed if sequence not in back]
        table.other_files = {file: note for file, note in table.other_files.items() if note.genome}


def _note_other_files(cache: GenomeCache, table: SpeciesTable, found: FoundGenomes) -> None:
    """A genome with no annotation of its own takes that of a copy."""
    for file, note in found.not_copied.items():
        if genome := note.genome:
            event(file=file, step="genomes", status="same-sequence", genome=genome)
            if annotation_of(file) and (found.files[genome] == file or not annotation_of(found.files[genome])):
                try:
                    cache.add_genes(genome, file)
                except InputError as error:
                    left_out(str(error), annotation_of=genome)
        table.other_files[str(file)] = note._replace(stamp=source_stamp(cache, genome, note.stamp)) if genome else note


def _note_quality(table: SpeciesTable, quality: Mapping[str, float]) -> list[str]:
    """Returns the genomes of the species in which a quality has changed."""
    changed = [genome for genome, old in table.genomes.items() if quality.get(genome, old.quality) != old.quality]
    for genome in changed:
        table.genomes[genome] = table.genomes[genome]._replace(quality=quality[genome])
        for grouping in table.groupings.values():
            grouping.mixed.pop(genome, None)
    grouping = table.grouping()
    leaders = set(map(grouping.leader, changed))
    return [genome for genome in grouping.members if grouping.leader(genome) in leaders]
