"""The positions where a sample has several alleles, and how those of two samples agree."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from metatrawl.matrix.rows import Row


@dataclass(frozen=True, eq=False)
class VariedSites:
    """As in a `Row`: the low half of a byte of `alleles` has the bases seen, and the high half those on top."""

    sites: NDArray[np.uint32]
    alleles: NDArray[np.uint8]

    @classmethod
    def of(cls, row: Row) -> Self:
        several = np.bitwise_count(row.alleles & 15) > 1
        return cls(row.sites[several], row.alleles[several])

    def spread(self) -> NDArray[np.uint8]:
        """`alleles` by position, and zeros elsewhere, with one after the last site."""
        dense = np.zeros(int(self.sites.max(initial=0)) + 2, np.uint8)
        dense[self.sites] = self.alleles
        return dense

    def shared(self, spread: NDArray[np.uint8]) -> int:
        """The positions where the other sample has two of the same alleles."""
        return int(np.count_nonzero(np.bitwise_count(spread.take(self.sites, mode="clip") & self.alleles & 15) > 1))

    def flips(self, spread: NDArray[np.uint8]) -> int:
        """The positions where the top alleles differ, but each sample has the other's."""
        ours, theirs = self.alleles, spread.take(self.sites, mode="clip")
        return int(np.count_nonzero((ours & theirs < 16) & (ours >> 4 & theirs > 0) & (theirs >> 4 & ours > 0)))
