"""Sketches as sylph stores them, which is the only way to hand k-mers to pysylph.

The format is Rust's bincode: little-endian numbers, and a length of 8 bytes before each list or text.
"""

import struct
from collections.abc import Iterable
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


def write_genome_count(file: BinaryIO, count: int) -> None:
    """Begin a database."""
    file.write(_LENGTH.pack(count))


def write_genome(
    file: BinaryIO, genome: SketchedGenome, counted: NDArray[np.uint64], spare: NDArray[np.uint64], sampling: Sampling
) -> None:
    """Add a genome to a database, with these k-mers, which are those that `sampling` takes."""
    file.writelines([_list(counted), b"\1", _list(spare), _text(genome.file), _text("")])
    file.write(struct.pack("<4Q", max(genome.c, sampling.c), genome.k, genome.bases, _SPACING))


def _list(hashes: NDArray[np.uint64]) -> bytes:
    return _LENGTH.pack(len(hashes)) + hashes.tobytes()


def _text(text: str) -> bytes:
    return _LENGTH.pack(len(text.encode())) + text.encode()
