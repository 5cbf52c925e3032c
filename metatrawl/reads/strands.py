"""Laying out a batch of reads: first the strand that was read, and then the other."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.reads import fastq_kernels as kernels
from metatrawl.reads.batch import Bytes, Integers, Reads
from metatrawl.reads.blocks import SLACK


def room_for(lengths: Integers, roles: Bytes, name_hashes: NDArray[np.uint32]) -> Reads:
    """Reads of these lengths, whose bases and qualities are still to be filled in."""
    ends = np.cumsum(lengths + 1)
    size = int(ends[-1])
    bases, qualities = np.empty((2, 2 * size + SLACK), np.uint8)
    return Reads(bases, qualities, size, ends - lengths - 1, lengths, roles, name_hashes)


def with_other_strand(reads: Reads) -> Reads:
    """Fill in the reverse complements."""
    size = reads.size
    kernels.mirror(reads.bases[:size], reads.bases[size : 2 * size], 3)
    kernels.mirror(reads.qualities[:size], reads.qualities[size : 2 * size], 0)
    return reads


def some_of(reads: Reads, chosen: Integers) -> Reads:
    """The chosen reads of a batch, on the strand that was read. There must be at least one."""
    some = room_for(reads.lengths[chosen], reads.roles[chosen], reads.name_hashes[chosen])
    kernels.copy_reads(reads, chosen, some)
    return some
