"""Work on many cached genomes at once."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import fasta_files_in, fasta_stem, read_genome_list
from metatrawl.genomes.species_table import read_species
from metatrawl.io.files import file_name
from metatrawl.io.own_files import replacing_own
from metatrawl.log import left_out

_GENES = ".genes"
JOINED_FILES = {
    "reference_fasta": ("reference.fna", GenomeCache.fasta),
    "gene_fasta": ("genes.fna", GenomeCache.genes),
    "bed_file": ("genomes_bed_file.bed", GenomeCache.bed),
    "stb_file": ("reference.stb", GenomeCache.stb),
    "gene_range_table": ("gene_range_table.tsv", GenomeCache.gene_ranges),
}


def chosen_genomes(named: Sequence[str], listed: Path | None) -> list[str]:
    """The genomes that are named or listed. With none, the caller takes all."""
    return sorted({*named, *(read_genome_list(listed) if listed else ())})


def cached_genomes(cache: GenomeCache, named: Sequence[str] = (), listed: Path | None = None) -> list[str]:
    """The genomes that are named or listed, or else all. There is at least one, and each is in the cache."""
    folder = cache.folder / "genomes"
    if not (chosen := chosen_genomes(named, listed)):
        for path in folder.glob("[!.]*"):
            if path.suffix != ".fna" and fasta_stem(path) != path.name:
                left_out("the cache did not write it; copy it in with metatrawl cache add", file=path)
        if not (chosen := cache.genomes()):
            raise InputError(f"{folder} holds no genomes")
    if missing := [genome for genome in chosen if not cache.fasta(genome).exists()]:
        raise InputError(f"{cache.folder} has no genome named {', '.join(missing)}")
    return chosen


def worth_annotating(cache: GenomeCache, genomes: Iterable[str]) -> list[str]:
    """All but those that another genome stands for, and that have no genes yet."""
    grouping = read_species(cache).grouping()
    return [genome for genome in genomes if grouping.representative(genome) == genome or cache.genes(genome).exists()]


def annotate_all(cache: GenomeCache, genomes: Sequence[str], threads: int | None, refresh: bool = False) -> None:
    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        list(pool.map(lambda genome: cache.annotate(genome, refresh=refresh), genomes))


def join_files(cache: GenomeCache, genomes: Sequence[str], kinds: Iterable[str], folder: Path) -> dict[str, Path]:
    """For each of these kinds of JOINED_FILES, write the genomes' files as one."""

    def contents(kind: str) -> Iterator[bytes]:
        _, file_of = JOINED_FILES[kind]
        return (cache.checked(genome, file_of(cache, genome)).read_bytes() for genome in genomes)

    return _join(folder, {kind: contents(kind) for kind in kinds})


def genome_and_gene_files(genome_dir: Path, gene_dir: Path, chosen: Sequence[str]) -> dict[str, tuple[Path, Path]]:
    """The NAME.fna and NAME.genes.fna, with any FASTA ending, of the chosen genomes or else of all."""
    listing = {folder: _by_stem(folder) for folder in {genome_dir, gene_dir}}
    if not (genomes := chosen or sorted(stem for stem in listing[genome_dir] if not stem.endswith(_GENES))):
        raise InputError(f"{genome_dir} holds no genomes")

    def only(folder: Path, stem: str) -> Path:
        if not (files := listing[folder].get(stem)):
            raise InputError(f"{folder / file_name(stem)}.fna does not exist")
        if len(files) > 1:
            raise InputError(f"{files[0]} and {files[1]} would both be named {stem}; keep one")
        return files[0]

    found = {genome: (only(genome_dir, genome), only(gene_dir, genome + _GENES)) for genome in genomes}
    if not chosen:
        present = {file for by_stem in listing.values() for files in by_stem.values() for file in files}
        for file in sorted(present.difference(*found.values())):
            left_out(f"it is neither a genome of {genome_dir} nor its genes in {gene_dir}", file=file)
    return found


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for file in fasta_files_in(folder):
        files[unquote(fasta_stem(file))].append(file)
    return files


def join_from_folders(genome_dir: Path, gene_dir: Path, chosen: Sequence[str], folder: Path) -> dict[str, object]:
    """All of JOINED_FILES, and how many genomes they hold. The two folders are only read."""
    from metatrawl.genomes.annotation import matrix_tables

    genomes = genome_and_gene_files(genome_dir, gene_dir, chosen)
    fastas, genes = zip(*genomes.values(), strict=True)
    if folder.resolve() in (genome_dir.resolve(), gene_dir.resolve()):
        raise InputError(f"{folder} holds the genomes or their genes; give another folder for the output")
    tables = zip(*map(matrix_tables, genomes, fastas, genes), strict=True)
    contents = [map(_unpacked, fastas), map(_unpacked, genes), *tables]
    return {"accessions": len(genomes), **_join(folder, dict(zip(JOINED_FILES, contents, strict=True)))}


def _unpacked(path: Path) -> bytes:
    from metatrawl.io.compressed import open_compressed

    with open_compressed(path) as file:
        return file.read()


def _join(folder: Path, contents: Mapping[str, Iterable[bytes]]) -> dict[str, Path]:
    """Write the parts of each kind into its file, but never over a user's own file of that name."""
    paths = {kind: folder / JOINED_FILES[kind][0] for kind in contents}
    with replacing_own(list(paths.values()), "--output-dir") as partials:
        for partial, parts in zip(partials, contents.values(), strict=True):
            with partial.open("wb") as joined:
                joined.writelines(part.removesuffix(b"\n") + b"\n" for part in parts if part)
    return paths
