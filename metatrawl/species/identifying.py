"""Which genome each of the user's files is: one that the cache has, a new one, or a copy of either."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from metatrawl.errors import DamagedFileError, InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.finding import Subfolders, assemblies_beside_bins, name_files, plain_path
from metatrawl.genomes.gene_files import annotation_of, name_of_genome
from metatrawl.genomes.names import ACCESSION
from metatrawl.genomes.species_table import OtherFile, SpeciesTable
from metatrawl.io.fingerprints import digest, touch_stamp
from metatrawl.log import left_out
from metatrawl.process.parallel import ordered_map

_SHORT_CONTIG = 2500
"""Annotators drop contigs below a length that users set to this at most."""
_LARGEST_GENOME = 25_000_000
"""The largest prokaryotes have about 16 million bases."""
_PLAIN_BASES = bytes(letter if letter in b"ACGT" else ord("N") for letter in bytes(range(256)).upper())
_TO_ADD = "If it is one genome, add it with `metatrawl cache add --name`"
_REMOVED = "it was taken out with `metatrawl cache remove`; `metatrawl cache add` puts it back"


def sequence_key(contigs: Sequence[bytes]) -> str:
    """The same for two files of one genome, even if one has renamed or reordered the contigs, or dropped short ones."""
    long = [contig for contig in contigs if len(contig) >= _SHORT_CONTIG] or contigs
    return digest(sorted((len(contig), zlib.crc32(contig.translate(_PLAIN_BASES))) for contig in long))


def file_stamp(file: Path) -> str:
    return touch_stamp(file, *filter(None, [annotation_of(file)]))


def source_stamp(cache: GenomeCache, genome: str, of_source: str) -> str:
    """Changes if the user's file or the cache's copy is touched."""
    return f"{of_source} {touch_stamp(cache.fasta(genome))}"


def sources_of_genomes(cache: GenomeCache, files: Collection[Path]) -> dict[str, Path]:
    """The file that each cached genome was copied from, at its new place if it moved together with the cache."""
    origins = ((genome, cache.intact_origin(genome)) for genome in cache.genomes())
    sources = {genome: plain_path(Path(o.source)) for genome, o in origins if o and Path(o.source).is_absolute()}
    folder, present = plain_path(cache.folder), set(map(plain_path, files))
    old_homes = {
        home
        for source in set(sources.values()) - present
        for home in source.parents[1:]
        if folder.parent / source.relative_to(home) in present and ((home / folder.name).is_dir() or not home.exists())
    }
    for genome, source in sources.items() if old_homes else ():
        if source not in present and (home := next(filter(old_homes.__contains__, source.parents), None)):
            sources[genome] = folder.parent / source.relative_to(home)
    return sources


@dataclass
class GenomeFiles:
    """`files` are those that genomes are copied from. `others` are all the rest, of which those in `unread` are as
    the table noted them.
    """

    files: dict[str, Path]
    others: dict[Path, OtherFile] = field(default_factory=dict)
    unread: set[Path] = field(default_factory=set)


class Identifier:
    """With `follow`, a genome that was removed stays out, and a new file never takes a cached genome's name."""

    def __init__(self, cache: GenomeCache, table: SpeciesTable, threads: int, follow: bool, replace: bool) -> None:
        self._cache, self._table, self._threads = cache, table, threads
        self._follow, self._replace = follow, replace

    def identify(self, subfolders: Subfolders, sources: Mapping[str, Path]) -> GenomeFiles:
        known = self._known(subfolders, sources)
        for file in (assemblies := assemblies_beside_bins(subfolders) - known.keys()):
            left_out(f"it is named like a whole assembly, and lies beside bins. {_TO_ADD}", file=file)
        stamps = {file: file_stamp(file) for file in subfolders if file not in assemblies}
        touched = {genome: file for file, genome in known.items() if not self._is_as_noted(genome, stamps[file])}
        notes = {file: self._table.other_files.get(str(file)) for file in stamps if file not in known}
        others = {file: note for file, note in notes.items() if note and self._holds(note, stamps[file], touched)}
        unread, with_file = set(others), set(known.values())
        read = self._read([file for file in notes if file not in others])
        genome_of = self._cached_by_key(touched) if read else {}
        new_files: dict[tuple[str, str], list[Path]] = defaultdict(list)
        # Of several files of one genome, the one that is copied is the fullest, and not the annotator's.
        for file in sorted(read, key=lambda file: (-read[file][1], bool(annotation_of(file)), len(file.parts))):
            sequence, bases = read[file]
            key = sequence, _accession(name := name_of_genome(file))
            if genome := genome_of.get(key):
                has_moved = genome in sources and genome not in with_file and not sources[genome].exists()
                if has_moved and self._cache.was_copied_from(genome, file):
                    known[file] = genome
                    with_file.add(genome)
                else:
                    others[file] = OtherFile(stamps[file], genome)
            elif self._follow and sequence in self._table.removed:
                others[file] = OtherFile(stamps[file], cause=_REMOVED)
            elif bases > _LARGEST_GENOME and not _accession(name):
                cause = f"it has {bases:,} bases, far more than a prokaryote's genome. {_TO_ADD}"
                others[file] = OtherFile(stamps[file], cause=cause)
            else:
                new_files[key].append(file)
        chosen = known.keys() | {first for first, *_ in new_files.values()}
        named = {file: folders for file, folders in subfolders.items() if file in chosen}
        files = name_files(named, known, self._cache, avoid_cached=self._follow)
        names = {file: genome for genome, file in files.items()}
        for first, *copies in new_files.values():
            others |= {file: OtherFile(stamps[file], names[first]) for file in copies}
        return GenomeFiles(files, others, unread)

    def _known(self, files: Iterable[Path], sources: Mapping[str, Path]) -> dict[Path, str]:
        """The files that are a cached genome whatever they hold now."""
        copied = defaultdict(list)
        for genome, source in sources.items():
            copied[source].append(genome)
        known = {}
        for file in files:
            if genomes := copied.get(plain_path(file)):
                known[file] = name if (name := name_of_genome(file)) in genomes else genomes[0]
        return known

    def _is_as_noted(self, genome: str, stamp: str) -> bool:
        return self._table.sources.get(genome) == source_stamp(self._cache, genome, stamp)

    def _holds(self, note: OtherFile, stamp: str, touched: Collection[str]) -> bool:
        if note.genome:
            return note.genome not in touched and note.stamp == source_stamp(self._cache, note.genome, stamp)
        return self._follow and note.stamp == stamp

    def _read(self, files: Sequence[Path]) -> dict[Path, tuple[str, int]]:
        """Each file's `sequence_key` and length."""

        def read(file: Path) -> tuple[str, int]:
            from metatrawl.genomes.parsing import fasta_records

            contigs = [letters for _, letters in fasta_records(file)]
            return sequence_key(contigs), sum(map(len, contigs))

        return dict(zip(files, ordered_map(read, files, self._threads), strict=True))

    def _cached_by_key(self, touched: Mapping[str, Path]) -> dict[tuple[str, str], str]:
        """The user's genomes, as they will be once the `touched` files are copied again."""
        read = self._read(list(touched.values()))
        keys = {genome: read[file][0] for genome, file in touched.items()}
        # With --replace, a file may be meant to take the place of a genome that it only resembles.
        for genome in () if self._replace else filter(self._table.is_own, self._cache.genomes()):
            with suppress(InputError, DamagedFileError):
                merits, fasta = self._table.genomes.get(genome), self._cache.fasta(genome)
                noted = merits.sequence if merits and merits.mark == self._cache.mark(genome) else ""
                keys[genome] = keys.get(genome) or noted or self._read([fasta])[fasta][0]
        return {(key, _accession(genome)): genome for genome, key in reversed(keys.items())}


def _accession(name: str) -> str:
    """Lists and databases ask for an accession, so each keeps a genome of its own."""
    return name if ACCESSION.fullmatch(name) else ""
