"""Sketches as sylph stores them, which is the only way to hand k-mers to pysylph.

The format is Rust's bincode: little-endian numbers, and a length of 8 bytes before each list or text.
"""

import io
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from metatrawl.screen.contents import Sampling, SketchedGenome

ENTRY = np.dtype([("hash", "<u8"), ("count", "<u4")])
"""One k-mer of a sample."""

_LENGTH = struct.Struct("<Q")
_READ_LENGTH = 150.0  # sylph uses it only for estimates that we do not ask for
_SPACING = 30  # the profiler does not use it


def write_sample(file: BinaryIO, parts: Iterable[NDArray], sampling: Sampling) -> None:
    """Write arrays of ENTRY as one sample."""
    file.write(_LENGTH.pack(0))
    entries = sum(file.write(part.tobytes()) for part in parts) // ENTRY.itemsize
    has_second_name, is_paired = False, True
    file.write(struct.pack("<2Q", *sampling) + _text("sample"))
    file.write(struct.pack("<??d", has_second_name, is_paired, _READ_LENGTH))
    file.seek(0)
    file.write(_LENGTH.pack(entries))


def sample_entries(path: Path) -> NDArray:
    """Map a sample's entries into memory."""
    with path.open("rb") as file:
        return np.memmap(file, ENTRY, "r", _LENGTH.size, _LENGTH.unpack(file.read(_LENGTH.size)))


def counted_kmers(genome: SketchedGenome, sampling: Sampling) -> NDArray[np.uint64]:
    """The hashes by which a genome is found, as far as `sampling` takes them."""
    return _sampled(genome.database, genome.kmers, genome.kmers_at, sampling)


def thinned_database(genomes: Sequence[SketchedGenome], sampling: Sampling) -> BinaryIO:
    """Make a database of these genomes in memory, with only those k-mers that `sampling` takes."""
    parts = [_LENGTH.pack(len(genomes))]
    for genome in genomes:
        spare = _sampled(genome.database, genome.spare_kmers, genome.spare_kmers_at, sampling)
        parts += [_list(counted_kmers(genome, sampling)), b"\1", _list(spare), _text(genome.file), _text("")]
        parts.append(struct.pack("<4Q", max(genome.c, sampling.c), genome.k, genome.bases, _SPACING))
    return io.BytesIO(b"".join(parts))


def _sampled(database: Path, count: int, offset: int, sampling: Sampling) -> NDArray[np.uint64]:
    hashes = np.fromfile(database, "<u8", count, offset=offset)
    return hashes[hashes < sampling.limit]


def _list(hashes: NDArray[np.uint64]) -> bytes:
    return _LENGTH.pack(len(hashes)) + hashes.tobytes()


def _text(text: str) -> bytes:
    return _LENGTH.pack(len(text.encode())) + text.encode()
