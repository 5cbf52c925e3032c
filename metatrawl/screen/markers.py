"""The index of a sylph database: a few k-mers of each genome, its markers, by which most genomes are ruled out.

sylph finds no genome of N k-mers unless the sample has more than sqrt(N) of them (see `candidates.py`). The markers are
the 22 sqrt(N) k-mers with the lowest hashes, which is a random choice, so the sample then has 22 markers on average.
It has fewer than 4 in under one case of a million, and far more rarely if the genome is not at that very limit.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from metatrawl.errors import DamagedFileError
from metatrawl.log import event
from metatrawl.screen.contents import SketchedGenome
from metatrawl.screen.listing import HEADER_BYTES, Listing, write_listing
from metatrawl.screen.lookup import MARKER_CUT, SampleKmers
from metatrawl.screen.lookup_kernels import Hashes

FEWEST_MARKERS_HELD = 4
_MARKERS_PER_ROOT = 22
_GENOMES_IN_BLOCK = 256
_GAP = np.dtype("<u4")
_WIDEST_GAP = 2**32 - 1
_SECONDS_BETWEEN_LINES = 10


def marker_gaps(kmers: Hashes) -> NDArray[np.uint32]:
    """A genome's markers, as the differences between them. One that is too wide is bridged by made-up markers."""
    if (wanted := math.ceil(_MARKERS_PER_ROOT * math.sqrt(len(kmers)))) < len(kmers):
        kmers = np.partition(kmers, wanted)[:wanted]
    gaps = np.diff((np.sort(kmers) >> MARKER_CUT).astype(np.int64), prepend=0)
    bridges, rests = np.divmod(gaps, _WIDEST_GAP)
    bridged = np.full(len(gaps) + int(bridges.sum()), _WIDEST_GAP, _GAP)
    bridged[np.cumsum(bridges + 1) - 1] = rests
    return bridged


def write_index(
    path: Path, genomes: Sequence[SketchedGenome], kmers_of: Callable[[SketchedGenome], Hashes], database_stamp: str
) -> None:
    """Only one block of genomes is in memory at a time."""
    listing, markers, last_line = Listing(list(genomes), [], []), 0, time.monotonic()
    with path.open("wb") as index:
        index.seek(HEADER_BYTES)
        for first in range(0, len(genomes), _GENOMES_IN_BLOCK):
            checksum = 0
            for genome in genomes[first : first + _GENOMES_IN_BLOCK]:
                index.write((gaps := marker_gaps(kmers_of(genome))).data)
                checksum = isal_zlib.crc32(gaps.data, checksum)
                listing.marker_ends.append(markers := markers + len(gaps))
            listing.checksums.append(checksum)
            if time.monotonic() > last_line + _SECONDS_BETWEEN_LINES:
                event(step="sylph_index", status="progress", genomes=f"{len(listing.marker_ends)}/{len(genomes)}")
                last_line = time.monotonic()
        write_listing(index, listing, database_stamp)


def shortlist(index: BinaryIO, listing: Listing, sample: SampleKmers) -> Iterator[SketchedGenome]:
    """Yield the genomes of which the sample has enough markers. One block is mapped at a time, and checked."""
    begin = 0
    for block, checksum in enumerate(listing.checksums):
        first = block * _GENOMES_IN_BLOCK
        ends = np.array(listing.marker_ends[first : first + _GENOMES_IN_BLOCK], np.int64) - begin
        try:
            gaps = np.asarray(np.memmap(index, _GAP, "r", HEADER_BYTES + begin * _GAP.itemsize, int(ends[-1])))
        except ValueError as error:
            raise DamagedFileError(f"{index.name} is cut short") from error
        if isal_zlib.crc32(gaps.data) != checksum:
            raise DamagedFileError(f"{index.name} is not as it was written")
        for place in np.flatnonzero(sample.markers_held(gaps, ends) >= FEWEST_MARKERS_HELD).tolist():
            yield listing.genomes[first + place]
        begin += len(gaps)
