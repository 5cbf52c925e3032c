"""Finding genomes in a user's folders, and naming them so that no two have one name."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.gene_files import annotated_genomes, name_of_genome, without_side_files
from metatrawl.genomes.names import ACCESSION, fasta_stem
from metatrawl.log import left_out

Subfolders = Mapping[Path, tuple[str, ...]]
"""Files, each with the folders between it and the one that the user gave."""

_SIDE_FILES = {
    r"(^|[._-])(unbinned|lowdepth|tooshort)([._-]\d+)?$": "it holds the contigs that are in no bin",
    r"(^|_)(cds|rna)(_from_genomic)?$|\.genes$": "it holds genes, and not a genome",
    r"[._]msa$|^concatenated(\.pplacer)?$": "it is an alignment that GTDB-Tk or CheckM wrote",
}
COMMON_NAME = re.compile(
    r"((meta|max|semi)?(bins?|bat)\d?|concoct|cluster|(final[._])?(contigs|scaffolds|assembly)|genome|genomic)?[\d._-]*"
    r"(orig|strict|permissive|sub)?",
    re.IGNORECASE,
)
"""What binners and assemblers call the genomes of every sample."""
_ASSEMBLY = re.compile(
    r"(.*[._])?final[._](contigs|assembly)|k\d+\.(final\.)?contigs|contigs|scaffolds|assembly|before_rr", re.IGNORECASE
)
_ASSEMBLER = re.compile(r"megahit|metaspades|metaflye|idba", re.IGNORECASE)
_BIN = re.compile(r"(?<![a-z])((meta|max|semi)?(bins?|bat)|concoct)(?![a-z])", re.IGNORECASE)
_START_CODONS = (b"ATG", b"GTG", b"TTG")
_MANY_RECORDS = 50
_LONGEST_READ = 600


def is_fasta_name(file: PurePath) -> bool:
    return fasta_stem(file) != file.name


def plain_path(path: Path) -> Path:
    """Absolute and without "..", but with its links kept: their names are those that the user knows."""
    return Path(os.path.normpath(path.absolute()))


def find_files(paths: Sequence[Path], cache: GenomeCache) -> tuple[Subfolders, list[Path]]:
    """The files that may be genomes, and all other files of the folders."""
    subfolders: dict[Path, tuple[str, ...]] = {}
    others = []
    for path in (path.absolute() for path in paths):
        files = list(_walk(path, {cache.folder.resolve()} - {path.resolve()})) if path.is_dir() else [path]
        fastas = [file for file in files if is_fasta_name(file) or file == path]
        fastas += annotated_genomes(files, fastas) if path.is_dir() else []
        if not fastas:
            raise InputError(f"{path} holds no FASTA files, with endings such as .fna or .fa.gz, nor GFF3 or GenBank")
        for file in fastas:
            if reason := _why_no_genome(file):
                left_out(reason, file=file)
            else:
                subfolders.setdefault(file, file.relative_to(path).parts[:-1])
        others += [file for file in files if file not in subfolders]
    if len(paths) > 1 and len({file.name for file in subfolders}) < len(subfolders):
        # As in `cache add */bins`, where the folders that tell the files apart lie above those that were given.
        folders = {file: plain_path(file.parent) for file in subfolders}
        root = os.path.commonpath(list(folders.values()))
        subfolders = {file: folder.relative_to(root).parts for file, folder in folders.items()}
    if not subfolders:
        raise InputError(f"{paths[0]} holds no genome")
    return {file: subfolders[file] for file in without_side_files(list(subfolders))}, list(dict.fromkeys(others))


def assemblies_beside_bins(subfolders: Subfolders) -> set[Path]:
    """The files that are named as assemblers name them, in the folder of a sample that has bins.

    An isolate's `contigs.fasta` in a folder of its own is not among them.
    """
    assemblies = {file for file in subfolders if _ASSEMBLY.fullmatch(fasta_stem(file))}
    if not assemblies:
        return set()
    bins = (file for file in subfolders.keys() - assemblies if _BIN.search("/".join(file.parts[-2:])))
    with_bins = {folder for file in bins for folder in file.parents}

    def folder_of_sample(file: Path) -> Path:
        depth = len(subfolders[file])
        return file.parents[depth if depth == 1 and _ASSEMBLER.search(file.parent.name) else max(depth - 1, 0)]

    return {file for file in assemblies if folder_of_sample(file) in with_bins}


def require_genome(file: Path) -> None:
    """Refuse a file that is not DNA in FASTA format, or that holds reads or genes."""
    from metatrawl.genomes.parsing import read_genome
    from metatrawl.genomes.reference import decode_bases

    reference = read_genome(file.name, file).reference
    if len(reference.scaffolds) < _MANY_RECORDS:
        return
    if reference.lengths.max() <= _LONGEST_READ:
        raise InputError(f"{file} holds reads, and not a genome: none of its sequences is over {_LONGEST_READ} bases")
    of_whole_codons = reference.starts[reference.lengths % 3 == 0]
    starts = [decode_bases(reference.bases[start : start + 3]) for start in of_whole_codons]
    if sum(start in _START_CODONS for start in starts) > len(reference.scaffolds) / 2:
        raise InputError(f"{file} holds genes, and not a genome: most of its sequences begin with a start codon")


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """A folder's visible files, and then those of its subfolders. One that links lead to twice is read once."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    entries = sorted(folder.glob("[!.]*"))
    yield from (entry for entry in entries if not entry.is_dir())
    for entry in filter(Path.is_dir, entries):
        yield from _walk(entry, seen)


def _why_no_genome(file: Path) -> str | None:
    if file.suffix == ".fsa" and file.with_suffix(".fna").exists():
        return "it is Prokka's copy of the .fna file"
    stem = fasta_stem(file).lower()
    return next((reason for pattern, reason in _SIDE_FILES.items() if re.search(pattern, stem)), None)


def name_files(
    subfolders: Subfolders, known: Mapping[Path, str], cache: GenomeCache, avoid_cached: bool
) -> dict[str, Path]:
    """A `known` file keeps its name. Others get their folders' names in front, if theirs is not enough."""
    counts = Counter(map(name_of_genome, subfolders))

    def name_of(file: Path, folders: tuple[str, ...]) -> str:
        if ACCESSION.fullmatch(name := known.get(file) or name_of_genome(file)) or file in known:
            return name
        above, is_cached = plain_path(file).parts[1:-1], cache.fasta(name).exists()
        is_enough = counts[name] == 1 and not (folders and (is_cached or COMMON_NAME.fullmatch(name)))
        if is_enough or (is_cached and name not in known.values() and cache.was_copied_from(name, file)):
            folders = ()
        else:
            folders = folders or above[-1:]
        while avoid_cached and not cache.missing(["_".join((*folders, name))]) and len(folders) < len(above):
            folders = above[-len(folders) - 1 :]
        return "_".join((*folders, name))

    files: dict[str, Path] = {}
    for file, folders in subfolders.items():
        if (other := files.setdefault(name := name_of(file, folders), file)) != file:
            raise InputError(f"{other} and {file} would both be named {name}")
    return files
