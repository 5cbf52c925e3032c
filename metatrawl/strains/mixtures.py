"""Samples that carry several strains of a genome. popANI matches such a sample with each of its strains."""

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


def find_mixed(counts: PairCounts, verdicts: Verdicts, alleles: NDArray[np.int64], settings: StrainSettings) -> Flags:
    """`alleles` has, for each sample, its positions with several alleles and those covered; zeros if unknown."""
    polymorphic, covered = alleles.T
    fewest = count_interval(int(polymorphic.max(initial=0)))[0][polymorphic]
    rate = difference_rate(settings.threshold_of(counts.genome))
    # On a short genome a stray position or two pass any rate, so they must also be enough to make strains `different`.
    mixed = (polymorphic > covered * _mixed_rate(counts, settings)) & (fewest > covered * rate)
    suspects = np.flatnonzero(~mixed & (polymorphic >= covered * rate) & ((verdicts == SAME).sum(axis=1) > 1))
    if len(suspects):
        # Two samples that are both within the threshold of one strain are within twice that of each other.
        far = np.packbits(judge(counts, 100 - 200 * rate, settings.min_fraction) == DIFFERENT, axis=1)
        for sample in suspects:
            partners = verdicts[sample] == SAME
            mixed[sample] = (far[partners] & np.packbits(partners)).any()
    return mixed


def doubt_mixed_pairs(counts: PairCounts, verdicts: Verdicts, mixed: Flags, settings: StrainSettings) -> None:
    """Two mixtures can have an allele in common everywhere and no strain: each strain hides the other's mutations.

    They stay `same` if their main strains agree, or if an unmixed sample has the strain of both.
    """
    rate = _mixed_rate(counts, settings)
    for sample in np.flatnonzero(mixed):
        same, consensus = verdicts[sample] == SAME, counts.consensus_differences[sample]
        doubted = np.flatnonzero(same & mixed & ((consensus < 0) | (consensus > counts.positions[sample] * rate)))
        witnessed = (verdicts[np.ix_(doubted, np.flatnonzero(same & ~mixed))] == SAME).any(axis=1)
        verdicts[sample, doubted[~witnessed]] = INSUFFICIENT


def _mixed_rate(counts: PairCounts, settings: StrainSettings) -> float:
    return max(settings.mixed_sites_per_mb / 1e6, difference_rate(settings.threshold_of(counts.genome)))
