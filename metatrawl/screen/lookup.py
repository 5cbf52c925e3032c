"""A sample's k-mers, arranged to tell quickly which of a genome's it has."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.screen import lookup_kernels as kernels
from metatrawl.screen.contents import Sampling
from metatrawl.screen.lookup_kernels import Hashes

MARKER_CUT = 18
"""The lowest bits of a hash, which an index leaves out."""


class SampleKmers:
    """The `hashes` are sorted, and their lowest `unknown_bits` mean nothing."""

    def __init__(self, hashes: Hashes, counts: NDArray[np.integer], sampling: Sampling, unknown_bits: int = 0) -> None:
        self.sampling, self._unknown_bits = sampling, unknown_bits
        self._counts = np.array(counts, np.uint32)
        spacing = sampling.limit // max(1, len(hashes))
        finest = max(unknown_bits, MARKER_CUT) + kernels.SIGNATURE_BITS
        shift = min(63, max(spacing.bit_length() + 1, finest))  # two to four hashes a bucket
        buckets = (sampling.limit >> shift) + 1
        starts, signatures = np.zeros(buckets + 1, np.uint32), np.zeros(buckets, np.uint64)
        self._table = kernels.HashTable(np.array(hashes, np.uint64), shift, starts, signatures)
        kernels.fill_buckets(self._table)

    def counts_of(self, hashes: Hashes) -> NDArray[np.uint32]:
        """How often the reads had each of these k-mers."""
        found = np.zeros(len(hashes), np.uint32)
        kernels.look_up(self._table, self._counts, hashes, self._unknown_bits, found)
        return found

    def markers_held(self, gaps: NDArray[np.uint32], ends: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each genome of a stretch of an index, the number of its markers that the sample has."""
        hits = np.empty(len(ends), np.int64)
        kernels.count_markers(self._table, gaps, ends, MARKER_CUT, max(MARKER_CUT, self._unknown_bits), hits)
        return hits
