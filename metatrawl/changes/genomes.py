"""What the cache, a fixed reference and the lists of genomes hold now."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from metatrawl.changes.seen import SeenFiles
from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.fixed import FixedReference
from metatrawl.genomes.names import read_genome_list
from metatrawl.io.fingerprints import touch_stamp
from metatrawl.project.catalog import Project
from metatrawl.project.inputs import SeenFile
from metatrawl.screen.hits import genome_list_of

_NO_SAMPLE = ""


class GenomeIds(NamedTuple):
    """Hashes of a genome's sequence and of its genes. `genes_id` is empty while they have not been called."""

    reference_id: str
    genes_id: str


def cached_genome(cache: GenomeCache, genome: str, seen: SeenFiles) -> GenomeIds | None:
    """Return the ids of a cached genome, or None if the cache does not have it and never had.

    Both ids of a genome that was removed are empty.
    """

    def read(fasta: Path) -> str:
        from metatrawl.genomes.parsing import read_genome  # NumPy loads only if the files were touched

        genes = cache.checked(genome, cache.genes(genome))
        found = read_genome(genome, cache.checked(genome, fasta), genes if genes.exists() else None)
        return f"{found.reference.id}:{'' if found.genes is None else found.genes.id}"

    path = seen.project.portable(cache.fasta(genome))
    if seen.look and cache.was_removed(genome):
        seen.add(SeenFile(_NO_SAMPLE, path, "", ":"))
    content = seen.content(_NO_SAMPLE, path, read, also=[cache.genes(genome)])
    return GenomeIds(*content.split(":")) if content else None


def stamp_of_genome(cache: GenomeCache, genome: str) -> str:
    return touch_stamp(cache.fasta(genome), cache.genes(genome))


def note_of_genome(project: Project, cache: GenomeCache, genome: str, stamp: str, ids: GenomeIds) -> SeenFile:
    """Make the note on a genome that the caller has just parsed. Its `stamp` must be from before the parsing."""
    return SeenFile(_NO_SAMPLE, project.portable(cache.fasta(genome)), stamp, ":".join(ids))


def listed_genomes(folder: Path, sample_id: str, seen: SeenFiles) -> str | None:
    """Return a digest of the sample's list, as `project.inputs.genome_sets` makes it, or None without a list."""

    def read(file: Path) -> str:
        try:
            names = "\n".join(sorted(read_genome_list(file)))
        except InputError:  # profiling the sample will name the cause
            return "unreadable"
        return hashlib.md5(names.encode(), usedforsecurity=False).hexdigest()

    file = genome_list_of(folder, sample_id)
    return seen.content(sample_id, seen.project.portable(file), read) if file else None


def reference_content(reference: FixedReference, known: Mapping[str, Any], same_files: bool) -> dict[str, Any]:
    """Return the files' `stamp`, the `id` of their content, and the ids of the contents that they `replaced`.

    `known` is the last such record. The files are read only if they were touched since.
    """
    if not all(map(Path.exists, reference.files)) or known.get("stamp") == (stamp := reference.stamp()):
        return dict(known)
    content = {"stamp": stamp, "id": reference.content_id()}
    replaced = set(known.get("replaced", ()))
    if same_files and known:
        replaced.add(known["id"])
    replaced.discard(content["id"])
    return content | ({"replaced": sorted(replaced)} if replaced else {})
