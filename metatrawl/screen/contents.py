"""Which genomes sylph databases hold, read without loading their k-mers."""

import io
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from metatrawl.errors import InputError
from metatrawl.genomes.names import ACCESSION, genome_name

_TWO_STAGE_MAGIC = b"SY2D"
_KMER_BYTES = 8
_LONGEST_TEXT = 1 << 20


class Sampling(NamedTuple):
    """A sketch has one in `c` of the k-mers of length `k`: those whose hashes are under `limit`."""

    c: int
    k: int

    @property
    def limit(self) -> int:
        return (2**64 - 1) // self.c


@dataclass(frozen=True)
class SketchedGenome:
    """One genome of a sylph database. `file` is the FASTA file that was sketched, and one k-mer in `c` was kept.

    The hashes of its `kmers` start at the byte `kmers_at`. Its `spare_kmers` lie too close to others to be counted,
    and serve only to share k-mers out between relatives.
    """

    database: Path
    file: str
    c: int
    k: int
    bases: int
    kmers: int
    kmers_at: int
    spare_kmers: int
    spare_kmers_at: int


def require_distinct_genomes(databases: Sequence[Path]) -> None:
    """Refuse databases in which two genomes would get one name, since they would be mapped and compared as one."""
    genomes_by_name(databases)


def genomes_by_name(databases: Sequence[Path]) -> dict[str, SketchedGenome]:
    """Of a genome that is in several databases, the first's is taken."""
    by_name: dict[str, SketchedGenome] = {}
    for database in databases:
        for genome in sketched_genomes(database):
            name = genome_name(genome.file)
            other = by_name.setdefault(name, genome)
            if other is genome:
                continue
            if (other.database, other.file) == (database, genome.file):
                raise InputError(
                    f"{database} has several genomes from the one file {genome.file}, as `sylph sketch -i` makes "
                    "them. Put each genome in a file of its own, then use `cache add` and `cache build-sylph-db`."
                )
            if other.bases != genome.bases and not ACCESSION.fullmatch(name):
                raise InputError(
                    f"{other.file} in {other.database} and {genome.file} in {database} are different genomes that "
                    f"would both be named {name}. Rename one of the files, and make its database again."
                )
    return by_name


def sketched_genomes(database: Path) -> Iterator[SketchedGenome]:
    with database.open("rb") as file:
        if file.read(len(_TWO_STAGE_MAGIC)) == _TWO_STAGE_MAGIC:
            raise InputError(f"{database} is in sylph's two-stage format, which cannot be read. Give the .syldb file.")
        file.seek(0)
        try:
            for _ in range(_read_number(file)):
                yield _read_genome(database, file)
        except (struct.error, OverflowError, ValueError, OSError) as error:
            raise InputError(f"{database} is cut short or not a sylph database") from error


def _read_genome(database: Path, file: BinaryIO) -> SketchedGenome:
    """Read one genome's entry, in Rust's bincode: little-endian numbers of 8 bytes, and a length before each list or
    text.
    """
    kmers_at = file.tell() + 8
    kmers = _skip_kmers(file)
    has_spare_kmers, spare_kmers_at = file.read(1) == b"\1", file.tell() + 8
    spare_kmers = _skip_kmers(file) if has_spare_kmers else 0
    name, _first_contig = _read_text(file), _read_text(file)
    c, k, bases, _spacing = struct.unpack("<4Q", file.read(32))
    return SketchedGenome(database, name, c, k, bases, kmers, kmers_at, spare_kmers, spare_kmers_at)


def _read_number(file: BinaryIO) -> int:
    return int(struct.unpack("<Q", file.read(8))[0])


def _skip_kmers(file: BinaryIO) -> int:
    file.seek(_KMER_BYTES * (count := _read_number(file)), io.SEEK_CUR)
    return count


def _read_text(file: BinaryIO) -> str:
    if (length := _read_number(file)) > _LONGEST_TEXT:
        raise ValueError("no name is that long")
    return file.read(length).decode()
