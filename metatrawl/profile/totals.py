"""What the counter has for one genome, summed up once all reads have been added."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import Reference
from metatrawl.kernels.simd import WIDTH
from metatrawl.profile import totals_kernels as kernels
from metatrawl.profile.statistics import ReadStarts
from metatrawl.profile.target import StoredReference
from metatrawl.reads.batch import Integers
from metatrawl.store.codec import encode_steps
from metatrawl.store.counts import GenomeCounts
from metatrawl.store.store import EncodedGenome


@dataclass(frozen=True, eq=False)
class GenomeTotals:
    """Like `GenomeCounts`, but with each cell's step from the depth before it, which is what the store keeps."""

    reference: Reference
    steps: NDArray[np.int8] | NDArray[np.int32]
    sites: Integers
    site_counts: NDArray[np.uint32]
    covered: int
    max_depth: int
    starts: ReadStarts

    @classmethod
    def of(cls, reference: Reference, bytes_: NDArray[np.int8], events: Callable[[], Iterator[Integers]]) -> Self:
        """Sum up the genome's bytes of steps and its `events`, which may be too many to hold and so are read twice."""
        length = len(bytes_)
        differing, starts = np.zeros((2, length // WIDTH + 1), np.uint64)
        marked = [kernels.mark_cells(lot, length, differing, starts) for lot in events()]
        has_carries = any(carries for _, carries in marked)
        steps = bytes_.astype(np.int32) if has_carries else bytes_
        sites, ranks = kernels.list_cells(differing)
        counts = np.zeros((len(sites), 4), np.uint32)
        for lot in events():
            kernels.add_bases(lot, length, differing, ranks, counts)
            if has_carries:
                kernels.add_carries(lot, steps)  # type: ignore[arg-type]
        has_reads = has_carries or steps.any()  # most genomes of a large fixed reference have none
        kept, covered, deepest = (
            kernels.complete_sites(steps, reference.bases, sites, counts) if has_reads else (0, 0, 0)
        )
        read_starts = ReadStarts(kernels.list_cells(starts)[0], sum(reads for reads, _ in marked))
        return cls(reference, steps, sites[:kept], counts[:kept], covered, deepest, read_starts)

    def counts(self) -> GenomeCounts:
        depth = np.cumsum(self.steps, dtype=np.int32).view(np.uint32)
        return GenomeCounts(self.reference, depth, self.sites, self.site_counts)

    def encoded(self, stored: StoredReference) -> EncodedGenome:
        blobs = encode_steps(self.steps, self.reference.bases, self.sites, self.site_counts)
        return EncodedGenome(stored.genome, stored.reference_id, stored.genes_id, self.covered, self.max_depth, blobs)
