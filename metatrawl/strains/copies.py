"""Which of a project's genomes are copies of one species, by the references in its store."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from metatrawl import __version__
from metatrawl.genomes.names import ACCESSION
from metatrawl.genomes.reference import UNKNOWN, Reference
from metatrawl.io.files import published
from metatrawl.io.fingerprints import digest
from metatrawl.process.parallel import ordered_map
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import genome_profiles
from metatrawl.project.stored import references_of_genomes
from metatrawl.species.grouping import group
from metatrawl.species.kmers import Kmers, sketch
from metatrawl.strains.lifting import align
from metatrawl.strains.tracking import common_axis
from metatrawl.tracking.saved import DAMAGE

_BASES_PER_KMER = 1000
_WIDEST_GTDB_RADIUS = 97.0
"""GTDB keeps named species apart up to this ANI, so two public genomes are one species only from here on."""


@dataclass(frozen=True)
class Copy:
    """One of several genomes of a species. The `species` has the name of its fullest genome."""

    genome: str
    species: str
    reference_ids: list[str]
    """The stored references that make up its sequence: one, or the partial ones of imports."""
    aligned: float
    """The share of the fullest genome that it aligns with."""


def find_copies(project: Project, compare_dir: Path, threads: int) -> dict[str, list[Copy]]:
    """The species that have several genomes, each with its fullest genome first.

    The answer is kept beside the comparisons, and holds until the genomes' sequences change.
    """
    with project.read() as connection:
        references = references_of_genomes(connection)
    if len(references) < 2:
        return {}
    cache, key = compare_dir / ".metatrawl" / "copies.json", digest(__version__, references)
    if (copies := _read_cache(cache, key)) is None:
        copies = _find(project, references, cache.with_name("sketches.npz"), threads)
        with suppress(OSError), published(cache, durable=False) as partial:  # a read-only project does without
            partial.write_text(json.dumps({"key": key, "copies": list(map(astuple, copies))}), "utf-8")
    by_species = defaultdict[str, list[Copy]](list)
    for copy in sorted(copies, key=lambda copy: (copy.species, copy.genome != copy.species, copy.genome)):
        by_species[copy.species].append(copy)
    return dict(by_species)


def sequence_of(project: Project, genome: str, reference_ids: list[str]) -> tuple[Reference, list[str]]:
    """The genome's sequence as most of its samples have it, and the stored references that agree with that."""
    if len(reference_ids) == 1:
        return project.store.reference(reference_ids[0]), reference_ids
    with project.read() as connection:
        profiles = genome_profiles(connection, genome=genome)
    sequence, ids = common_axis(project, profiles, threads=1)
    return sequence, sorted(ids)


def _read_cache(cache: Path, key: str) -> list[Copy] | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        kept = json.loads(cache.read_text("utf-8"))
        if kept["key"] == key:
            return [Copy(*row) for row in kept["copies"]]
    return None


def _sketches(
    references: Mapping[str, list[str]], load: Callable[[str], Reference], file: Path, threads: int
) -> dict[str, Kmers]:
    """For each genome, the number of its known bases and then its k-mers. Only new sequences are read."""
    kept = dict[str, Kmers]()
    with suppress(*DAMAGE, OSError, ValueError), np.load(file) as arrays:
        kept = dict(arrays)
    keys = {genome: digest(__version__, ids) for genome, ids in references.items()}

    def sketch_of(genome: str) -> Kmers:
        if keys[genome] in kept:
            return kept[keys[genome]]
        sequence = load(genome)
        return np.insert(sketch(sequence, _BASES_PER_KMER), 0, np.count_nonzero(sequence.bases != UNKNOWN))

    sketches = dict(zip(keys, ordered_map(sketch_of, keys, threads), strict=True))
    with suppress(OSError), published(file, durable=False) as partial, partial.open("wb") as output:
        np.savez(output, allow_pickle=False, **{keys[genome]: kmers for genome, kmers in sketches.items()})
    return sketches


def _find(project: Project, references: Mapping[str, list[str]], sketch_file: Path, threads: int) -> list[Copy]:
    def load(genome: str) -> Reference:
        return sequence_of(project, genome, references[genome])[0]

    sketches = _sketches(references, load, sketch_file, threads)
    fullest_first = sorted(references, key=lambda genome: (-int(sketches[genome][0]), genome))
    matches = group(fullest_first, load, threads=threads, sketch_of=lambda genome: sketches[genome][1:])
    species_of = {}
    for genome, match in matches.items():
        are_public = ACCESSION.fullmatch(genome) and ACCESSION.fullmatch(match.representative)
        if genome != match.representative and (match.ani >= _WIDEST_GTDB_RADIUS or not are_public):
            species_of[genome] = species_of[match.representative] = match.representative

    def describe(genome: str) -> Copy:
        species, (sequence, ids) = species_of[genome], sequence_of(project, genome, references[genome])
        if genome == species:
            return Copy(genome, species, ids, 1.0)
        target = load(species)
        return Copy(genome, species, ids, float(align(sequence, target).lengths.sum() / target.genome_length))

    return list(ordered_map(describe, species_of, threads))
