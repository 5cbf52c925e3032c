"""Work on many cached genomes at once."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.files import file_name, published
from metatrawl.genomes.cache import GenomeCache, genomes_in
from metatrawl.genomes.names import read_genome_list

JOINED_FILES = {
    "reference_fasta": ("reference.fna", GenomeCache.fasta),
    "gene_fasta": ("genes.fna", GenomeCache.genes),
    "bed_file": ("genomes_bed_file.bed", GenomeCache.bed),
    "stb_file": ("reference.stb", GenomeCache.stb),
    "gene_range_table": ("gene_range_table.tsv", GenomeCache.gene_ranges),
}


def chosen_genomes(genome_dir: Path, named: Sequence[str], listed: Path | None) -> list[str]:
    """The genomes that are named or listed, or else all in the folder. There is at least one."""
    chosen = [*named, *(read_genome_list(listed) if listed else ())] or genomes_in(genome_dir)
    if not chosen:
        raise InputError(f"{genome_dir} holds no genomes")
    return sorted(set(chosen))


def cached_genomes(cache: GenomeCache, named: Sequence[str] = (), listed: Path | None = None) -> list[str]:
    """As `chosen_genomes`, and each is in the cache."""
    chosen = chosen_genomes(cache.folder / "genomes", named, listed)
    if missing := [genome for genome in chosen if not cache.fasta(genome).exists()]:
        raise InputError(f"{cache.folder} has no genome named {', '.join(missing)}")
    return chosen


def annotate_all(cache: GenomeCache, genomes: Sequence[str], threads: int | None, refresh: bool = False) -> None:
    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        list(pool.map(lambda genome: cache.annotate(genome, refresh=refresh), genomes))


def join_files(cache: GenomeCache, genomes: Sequence[str], kind: str, folder: Path) -> Path:
    """Write the genomes' files of one kind of JOINED_FILES as one."""
    name, file_of = JOINED_FILES[kind]
    return _join(folder / name, (cache.checked(genome, file_of(cache, genome)).read_bytes() for genome in genomes))


def join_from_folders(genome_dir: Path, gene_dir: Path, genomes: Sequence[str], folder: Path) -> dict[str, Path]:
    """All of JOINED_FILES from NAME.fna and NAME.genes.fna files, whose folders are only read."""
    from metatrawl.genomes.annotation import matrix_tables

    fastas = [genome_dir / f"{file_name(genome)}.fna" for genome in genomes]
    genes = [gene_dir / f"{file_name(genome)}.genes.fna" for genome in genomes]
    if missing := [path for path in (*fastas, *genes) if not path.is_file()]:
        raise InputError(f"{missing[0]} does not exist")
    if folder.resolve() in (genome_dir.resolve(), gene_dir.resolve()):
        raise InputError(f"{folder} holds the genomes or their genes; give another folder for the output")
    tables = zip(*map(matrix_tables, genomes, fastas, genes), strict=True)
    contents = [map(Path.read_bytes, fastas), map(Path.read_bytes, genes), *tables]
    names = {kind: folder / name for kind, (name, _) in JOINED_FILES.items()}
    return {kind: _join(path, parts) for (kind, path), parts in zip(names.items(), contents, strict=True)}


def _join(path: Path, contents: Iterable[bytes]) -> Path:
    with published(path) as partial, partial.open("wb") as joined:
        joined.writelines(content.removesuffix(b"\n") + b"\n" for content in contents if content)
    return path
