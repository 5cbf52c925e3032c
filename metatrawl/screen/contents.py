"""Which genomes a sylph database holds, read without loading their k-mers."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from metatrawl.errors import InputError
from metatrawl.genomes.names import genome_name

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


class SketchedGenome(NamedTuple):
    """One genome of a sylph database. `file` is the FASTA file that was sketched, and one k-mer in `c` was kept.

    The hashes of its `kmers` start at the byte `kmers_at`. Its `spare_kmers` lie too close to others to be counted,
    and serve only to share k-mers out between relatives.
    """

    database: Path
    name: str
    file: str
    c: int
    k: int
    bases: int
    kmers: int
    kmers_at: int
    spare_kmers: int
    spare_kmers_at: int


def sketched_genomes(database: Path) -> Iterator[SketchedGenome]:
    with database.open("rb") as file:
        if file.read(len(_TWO_STAGE_MAGIC)) == _TWO_STAGE_MAGIC:
            raise InputError(
                f"{database} is a two-stage sylph database (.syl2db), which MetaTrawl cannot read. Give the .syldb "
                "file of the same genomes. MetaTrawl indexes that itself, and then needs little memory too."
            )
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
    path, _first_contig = _read_text(file), _read_text(file)
    c, k, bases, _spacing = struct.unpack("<4Q", file.read(32))
    if not (c and k):
        raise ValueError("no sketch is made so")
    if not has_spare_kmers:
        raise InputError(f"{database} was sketched with --disable-profiling. Make it again without that option.")
    return SketchedGenome(database, genome_name(path), path, c, k, bases, kmers, kmers_at, spare_kmers, spare_kmers_at)


def _read_number(file: BinaryIO) -> int:
    return int(struct.unpack("<Q", file.read(8))[0])


def _skip_kmers(file: BinaryIO) -> int:
    file.seek(_KMER_BYTES * (count := _read_number(file)), io.SEEK_CUR)
    return count


def _read_text(file: BinaryIO) -> str:
    if (length := _read_number(file)) > _LONGEST_TEXT:
        raise ValueError("no name is that long")
    return file.read(length).decode()
