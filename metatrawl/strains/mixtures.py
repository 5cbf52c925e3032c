"""Samples that carry several strains of a genome. popANI matches such a sample with each of its strains."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.strains.settings import StrainSettings
from metatrawl.strains.verdicts import (
    DIFFERENT,
    INSUFFICIENT,
    SAME,
    Flags,
    PairCounts,
    Verdicts,
    count_interval,
    difference_rate,
    judge,
)

# Errors and stray reads give one strain many rare alleles, so it takes this many times more of those to make a mixture.
_RARE_ALLELES = 50


class Alleles(NamedTuple):
    """Each sample's counts of positions."""

    covered: NDArray[np.int64]
    polymorphic: NDArray[np.int64]
    balanced: NDArray[np.int64]
    """Where a fifth of the reads or more have other alleles than the commonest; `polymorphic` if that is unknown."""


@dataclass(frozen=True, eq=False)
class Mixtures:
    counts: PairCounts
    alleles: Alleles
    settings: StrainSettings

    def find(self, verdicts: Verdicts) -> Flags:
        """By their alleles, or because they are `same` with two samples that are far apart."""
        covered, polymorphic, balanced = self.alleles
        mixed = self._many(balanced) | self._many(polymorphic / _RARE_ALLELES)
        suspects = ~mixed & (polymorphic > covered * self._strain_rate) & ((verdicts == SAME).sum(axis=1) > 1)
        if suspects.any():
            # Two samples that are both within the threshold of one strain are within twice that of each other.
            doubled = judge(self.counts, 100 - 200 * self._strain_rate, self.settings.min_fraction)
            far = np.packbits(doubled == DIFFERENT, axis=1)
            for sample in np.flatnonzero(suspects):
                partners = verdicts[sample] == SAME
                mixed[sample] = (far[partners] & np.packbits(partners)).any()
        return mixed

    def doubt(self, verdicts: Verdicts, mixed: Flags) -> None:
        """Two mixtures can have an allele in common everywhere and no strain: each strain hides the other's mutations.

        They stay `same` if their main strains agree, or if a sample of one strain is `same` with both.
        """
        varied = mixed | self._many(self.alleles.polymorphic)
        for sample in np.flatnonzero(varied):
            same, consensus = verdicts[sample] == SAME, self.counts.consensus_differences[sample]
            apart = (consensus < 0) | (consensus > self.counts.positions[sample] * self._mixed_rate)
            doubted = np.flatnonzero(same & varied & apart)
            witnessed = (verdicts[np.ix_(doubted, np.flatnonzero(same & ~varied))] == SAME).any(axis=1)
            verdicts[sample, doubted[~witnessed]] = INSUFFICIENT

    def _many(self, sites: NDArray) -> Flags:
        """On a short genome a stray position or two pass any rate, so they must also suffice for `different`."""
        fewest = count_interval(int(sites.max()))[0][sites.astype(np.int64)]
        return (sites > self.alleles.covered * self._mixed_rate) & (fewest > self.alleles.covered * self._strain_rate)

    @property
    def _strain_rate(self) -> float:
        return difference_rate(self.settings.threshold_of(self.counts.genome))

    @property
    def _mixed_rate(self) -> float:
        return max(self.settings.mixed_sites_per_mb / 1e6, self._strain_rate)
