"""Work on many cached genomes at once."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.files import published
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import read_genome_list

JOINED_FILES = {
    "reference_fasta": ("reference.fna", GenomeCache.fasta),
    "gene_fasta": ("genes.fna", GenomeCache.genes),
    "bed_file": ("genomes_bed_file.bed", GenomeCache.bed),
    "stb_file": ("reference.stb", GenomeCache.stb),
    "gene_range_table": ("gene_range_table.tsv", GenomeCache.gene_ranges),
}


def cached_genomes(cache: GenomeCache, named: Sequence[str] = (), listed: Path | None = None) -> list[str]:
    """The genomes that are named or listed, or else all. There is at least one, and each is in the cache."""
    chosen = [*named, *(read_genome_list(listed) if listed else ())] if named or listed else cache.genomes()
    if not chosen:
        raise InputError(f"{cache.folder} holds no genomes")
    if missing := [genome for genome in chosen if not cache.fasta(genome).exists()]:
        raise InputError(f"{cache.folder} has no genome named {', '.join(missing)}")
    return sorted(set(chosen))


def annotate_all(cache: GenomeCache, genomes: Sequence[str], threads: int | None, refresh: bool = False) -> None:
    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        list(pool.map(lambda genome: cache.annotate(genome, refresh=refresh), genomes))


def join_files(cache: GenomeCache, genomes: Sequence[str], kind: str, folder: Path) -> Path:
    """Write the genomes' files of one kind of JOINED_FILES as one."""
    name, file_of = JOINED_FILES[kind]
    with published(folder / name) as partial, partial.open("wb") as joined:
        for genome in genomes:
            if content := file_of(cache, genome).read_bytes():
                joined.write(content.removesuffix(b"\n") + b"\n")
    return folder / name
