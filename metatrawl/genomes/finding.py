"""Finding genomes in a user's folders, and naming them so that no two have one name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.gene_files import annotated_genomes, name_of_genome, without_side_files
from metatrawl.genomes.names import ACCESSION, fasta_stem, genome_name
from metatrawl.log import left_out

_SIDE_FILES = {
    r"(^|[._-])(unbinned|lowdepth|tooshort)([._-]\d+)?$": "it holds the contigs that are in no bin",
    r"(^|_)(cds|rna)(_from_genomic)?$|\.genes$": "it holds genes, and not a genome",
    r"[._]msa$|^concatenated(\.pplacer)?$": "it is an alignment that GTDB-Tk or CheckM wrote",
}
_COMMON_NAME = re.compile(
    r"((meta|max|semi)?(bins?|bat)\d?|concoct|cluster|(final[._])?(contigs|scaffolds|assembly)|genome|genomic)?[\d._-]*"
    r"(orig|strict|permissive|sub)?",
    re.IGNORECASE,
)
"""What binners and assemblers call the genomes of every sample."""
_START_CODONS = (b"ATG", b"GTG", b"TTG")
_MANY_RECORDS = 50
_LONGEST_READ = 600


def is_fasta_name(file: PurePath) -> bool:
    return fasta_stem(file) != file.name


def find_files(paths: Sequence[Path], cache: GenomeCache) -> tuple[dict[str, Path], list[Path]]:
    """The genomes' files by name, and all other files of the folders."""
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
        folders = {file: Path(os.path.normpath(file.parent)) for file in subfolders}
        root = os.path.commonpath(list(folders.values()))
        subfolders = {file: folder.relative_to(root).parts for file, folder in folders.items()}
    if not subfolders:
        raise InputError(f"{paths[0]} holds no genome")
    return _name({file: subfolders[file] for file in without_side_files(list(subfolders))}, cache), others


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


class RowMatcher:
    """Tells which genome a row of a table means. Tools such as CheckM name a genome by its file alone."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._folders = {genome: Path(os.path.normpath(file.absolute())).parent for genome, file in files.items()}
        self._called = defaultdict[str, set[str]](set)
        for genome, file in files.items():
            for name in (genome, fasta_stem(file), file.stem):
                self._called[name].add(genome)
        self._nearness: dict[tuple[Path, PurePath], dict[Path, tuple[int, int]]] = {}

    def genome(self, table: Path, name: str) -> str | None:
        """Of several files with that name, the one whose folder is nearest to the table's, or is named in its path."""
        stem = fasta_stem(PurePath(name))
        if not (genomes := next(filter(None, map(self._called.get, (name, stem, genome_name(name)))), None)):
            return None
        if len(genomes) == 1 and not _COMMON_NAME.fullmatch(stem):
            return next(iter(genomes))
        nearness = self._nearness_of_folders(table, PurePath(name).parent)
        best, *rivals = sorted(genomes, key=lambda genome: (nearness[self._folders[genome]], genome), reverse=True)
        if nearness[self._folders[best]] < max(nearness.values()) and _COMMON_NAME.fullmatch(stem):
            return None  # the table of one sample's folder says nothing of another's bin.1
        if rivals and nearness[self._folders[rivals[0]]] == nearness[self._folders[best]]:
            raise InputError(
                f"{table}: {name} could be {rivals[0]} or {best}. Use those names, or put the table in their folder."
            )
        return best

    def _nearness_of_folders(self, table: Path, of_row: PurePath) -> dict[Path, tuple[int, int]]:
        if (key := (table, of_row)) not in self._nearness:
            place = Path(os.path.normpath(table.absolute()))
            self._nearness[key] = {folder: _nearness(folder, place, of_row) for folder in set(self._folders.values())}
        return self._nearness[key]


def _nearness(folder: Path, table: Path, of_row: PurePath) -> tuple[int, int]:
    """How many parts of a folder's path are the table's first ones, and how many more it or its row has as words."""
    common = len(Path(os.path.commonpath([folder, table.parent])).parts)
    rest = "/".join((*table.parts[common:], *of_row.parts))
    named = [part for part in folder.parts[common:] if re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", rest)]
    return common, len(named)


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


def _name(subfolders: Mapping[Path, tuple[str, ...]], cache: GenomeCache) -> dict[str, Path]:
    """A file that the cache has keeps its name. Others get their folders' names in front, if theirs is not enough."""
    earlier = defaultdict(list)
    for genome in cache.genomes():
        if origin := cache.intact_origin(genome):
            earlier[os.path.normpath(origin.source)].append(genome)
    counts = Counter(map(name_of_genome, subfolders))

    def name_of(file: Path, folders: tuple[str, ...]) -> str:
        name = name_of_genome(file)
        if known := earlier.get(os.path.normpath(file)):
            return name if name in known else known[0]
        if ACCESSION.fullmatch(name):
            return name
        is_cached = cache.fasta(name).exists()
        if counts[name] > 1 or (folders and (is_cached or _COMMON_NAME.fullmatch(name))):
            is_moved = is_cached and cache.was_copied_from(name, file)
            return name if is_moved else "_".join((*(folders or [Path(os.path.normpath(file)).parent.name]), name))
        return name

    files: dict[str, Path] = {}
    for file, folders in subfolders.items():
        if (other := files.setdefault(name := name_of(file, folders), file)) != file:
            raise InputError(f"{other} and {file} would both be named {name}")
    return files
