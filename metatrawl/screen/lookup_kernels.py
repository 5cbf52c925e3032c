"""Looking genomes' k-mers up among a sample's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed

Hashes = NDArray[np.uint64]

SIGNATURE_BITS = 12
_u = np.uint64


class HashTable(NamedTuple):
    """Sorted hashes in buckets, by their bits above `shift`. A bucket's hashes begin at its entry of `starts`.

    Each hash sets two bits of its bucket's signature, so one word rules out about 99 in 100 absent hashes.
    """

    hashes: Hashes
    shift: int
    starts: NDArray[np.uint32]
    signatures: NDArray[np.uint64]


@helper
def _signature(kmer: np.uint64, shift: int) -> np.uint64:
    bits = kmer >> _u(shift - SIGNATURE_BITS)
    return _u(1) << (bits & _u(63)) | _u(1) << (bits >> _u(6) & _u(63))


@kernel
def fill_buckets(table: HashTable) -> None:
    """`starts` and `signatures` begin as zeros."""
    for kmer in table.hashes:
        bucket = signed(kmer >> _u(table.shift))
        table.signatures[bucket] |= _signature(kmer, table.shift)
        table.starts[bucket + 1] += 1
    for bucket in range(1, len(table.starts)):
        table.starts[bucket] += table.starts[bucket - 1]


@helper
def _place(table: HashTable, kmer: np.uint64, ignored_bits: int) -> int:
    """Where the table has a hash that equals this one but for its lowest bits; -1 if nowhere."""
    bucket, signature = kmer >> _u(table.shift), _signature(kmer, table.shift)
    if bucket < _u(len(table.signatures)) and table.signatures[bucket] & signature == signature:
        for place in range(signed(table.starts[bucket]), signed(table.starts[bucket + _u(1)])):
            if table.hashes[place] >> _u(ignored_bits) == kmer >> _u(ignored_bits):
                return place
    return -1


@kernel
def look_up(
    table: HashTable, counts: NDArray[np.uint32], kmers: Hashes, ignored_bits: int, found: NDArray[np.uint32]
) -> None:
    """Give each of the `kmers` the count of its hash in the table. `found` begins as zeros."""
    for index in range(len(kmers)):
        place = _place(table, kmers[index], ignored_bits)
        if place >= 0:
            found[index] = counts[place]


@kernel
def count_markers(
    table: HashTable,
    gaps: NDArray[np.uint32],
    ends: NDArray[np.int64],
    cut: int,
    ignored_bits: int,
    hits: NDArray[np.int64],
) -> None:
    """Count each genome's markers that the table has. Its `gaps` lie between hashes that lack their last `cut` bits."""
    begin = 0
    for genome in range(len(ends)):
        marker, count = _u(0), 0
        for gap in gaps[begin : ends[genome]]:
            marker += _u(gap)
            if _place(table, marker << _u(cut), ignored_bits) >= 0:
                count += 1
        hits[genome], begin = count, ends[genome]
