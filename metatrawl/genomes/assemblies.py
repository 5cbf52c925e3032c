"""An isolate's assembly, and the error-free pairs of reads that it is cut into for the screen and the engines."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import InputError
from metatrawl.genomes.parsing import read_scaffolds
from metatrawl.genomes.reference import UNKNOWN, decode_bases
from metatrawl.io.compressed import open_compressed
from metatrawl.reads.sources import ReadFiles

Contig = NDArray[np.uint8]

READ_LENGTH, FRAGMENT_LENGTH, STEP = 150, 425, 50
"""A read then begins every 25 bases, so that six cover each base."""

MARGIN = 12
"""Bases at both ends of a read that get a quality too low to count. A gap there would be aligned as mismatches."""

_QUALITIES = b"#" * MARGIN + b"I" * (READ_LENGTH - 2 * MARGIN) + b"#" * MARGIN
_COMPLEMENTS = bytes.maketrans(b"ACGT", b"TGCA")
_SHORTEST_ASSEMBLY = 1000
# As Nanopore, PacBio and the sequence archives name reads.
_READ_NAME = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|m\w+/\d+/\S+|[SED]RR\d+\.\d+")
_FOR_READS = "Reads are registered as FASTQ, with samples add-reads"


def read_assembly(path: Path) -> list[Contig]:
    """Return the base codes of each contig. Reads, proteins and anything else that is no assembly are refused."""
    with open_compressed(path) as file:
        if file.read(1) == b"@":
            raise InputError(f"{path} holds reads, not an assembly. {_FOR_READS}")
    names, contigs = zip(*read_scaffolds(path), strict=True)
    if len(names) > 1 and all(map(_READ_NAME.fullmatch, names)):
        raise InputError(f"{path} holds reads, not an assembly: its first record is {names[0]}. {_FOR_READS}")
    if (longest := max(np.count_nonzero(contig != UNKNOWN) for contig in contigs)) < _SHORTEST_ASSEMBLY:
        raise InputError(
            f"{path} is not an assembly: its longest record has {longest} known bases, "
            f"and one of {_SHORTEST_ASSEMBLY:,} is needed. {_FOR_READS}"
        )
    return list(contigs)


def write_tiles(contigs: list[Contig], folder: Path) -> ReadFiles:
    """Cut the contigs into overlapping pairs of reads, and write those as two FASTQ files in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "tiles_1.fastq", folder / "tiles_2.fastq"
    pairs = (pair for contig in contigs for pair in _pairs(decode_bases(contig)))
    with paths[0].open("wb") as firsts, paths[1].open("wb") as seconds:
        for number, (first, second) in enumerate(pairs):
            firsts.write(b"@tile%d/1\n%b\n+\n%b\n" % (number, first, _QUALITIES))
            seconds.write(b"@tile%d/2\n%b\n+\n%b\n" % (number, second, _QUALITIES))
    return ReadFiles(pairs=(paths,))


def _pairs(contig: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Fragments get shorter at the contig's ends, until their mates touch, so that the ends are covered too."""
    length, overhang = len(contig), FRAGMENT_LENGTH - 2 * READ_LENGTH
    mirrored = contig.translate(_COMPLEMENTS)[::-1]
    for start in range(-overhang, length - FRAGMENT_LENGTH + overhang + 1, STEP):
        begin, end = max(start, 0), min(start + FRAGMENT_LENGTH, length)
        if end - begin >= 2 * READ_LENGTH:
            yield contig[begin : begin + READ_LENGTH], mirrored[length - end : length - end + READ_LENGTH]
