"""Which genomes are worth an ANI comparison, by the k-mers that sylph samples from them."""

from collections.abc import Sequence

import numpy as np
import pysylph
from numpy.typing import NDArray

from metatrawl.genomes.anchors import runs
from metatrawl.species.ani import ALIGNED_OF_SMALLER, Sequences, contigs_of

Kmers = NDArray[np.uint64]
"""Hashes of k-mers. Those with the lowest values are a random sample of them."""

_LOOKED_UP = 2000
_MARGIN = 0.5
"""A pair is compared if it shares this much of the k-mers that the least alike genomes of one species would."""


def sketch(genome: Sequences, c: int = 200, k: int = 31) -> Kmers:
    sketcher = pysylph.Sketcher(c=c, k=21 if k == 21 else 31)
    return np.array(sketcher.sketch_genome("genome", contigs_of(genome), profiling=False).kmers, np.uint64)


class KmerIndex:
    """The k-mers of one or more genomes."""

    def __init__(self, sketches: Sequence[Kmers], k: int = 31) -> None:
        self._k = k
        self._sizes = np.array([len(kmers) for kmers in sketches])
        kmers = np.concatenate(sketches)
        order = np.argsort(kmers)
        self._kmers = kmers[order]
        self._owners = np.repeat(np.arange(len(sketches), dtype=np.int32), self._sizes)[order]

    def candidates(self, kmers: Kmers, ani: float) -> dict[int, float]:
        """The genomes, by their place, that may be within `ani` of this one, with the share of k-mers in common."""
        sample = np.sort(kmers)[:_LOOKED_UP]
        first, after = (np.searchsorted(self._kmers, sample, side) for side in ("left", "right"))
        if not (lengths := after - first).any():
            return {}
        owners, counts = np.unique(self._owners[runs(first, lengths)], return_counts=True)
        shares = counts * (len(kmers) / len(sample)) / np.minimum(self._sizes[owners], len(kmers))
        close = shares >= _MARGIN * ALIGNED_OF_SMALLER * (ani / 100) ** self._k
        return dict(zip(owners[close].tolist(), shares[close].tolist(), strict=True))
