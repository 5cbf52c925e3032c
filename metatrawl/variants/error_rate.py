"""A sample's rate of sequencing errors on one genome, told apart from its true variation.

Errors fall on every position at one low rate. True variation falls on few positions, at higher frequencies.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from metatrawl.variants.alleles import Integers

_DEEPEST = 1000
"""Deeper positions are scaled down to this."""
_LEAST_FREQUENCY, _LEAST_READS = 0.01, 0.3
"""Variation that is rarer than this, or gives fewer reads at the mean depth, cannot be told from errors."""
_FREQUENCIES = 16
_ROUNDS, _STEPS = 60, 30


def fit_error_rate(positions_by_depth: Integers, depths: Integers, lesser: Integers) -> float:
    """The chance that a base is misread, by expectation-maximisation.

    `positions_by_depth` counts all positions. Those that show several bases have these `depths`, and so many `lesser`
    reads beside their commonest base.
    """
    if not lesser.any():
        return 0.0
    depth, reads, positions = _kinds_of_position(positions_by_depth, depths, lesser)
    rarest = max(_LEAST_FREQUENCY, _LEAST_READS / np.average(depth, weights=positions))
    frequencies = np.geomspace(min(rarest, 0.5), 0.5, _FREQUENCIES)
    rate = float((reads * positions)[reads == 1].sum() + 1) / float((depth * positions).sum())
    weights = np.append(1, np.full(_FREQUENCIES, 1e-4))
    for _ in range(_ROUNDS):
        chances = _chances(depth, reads, np.append(rate, frequencies + rate * (1 - 2 * frequencies)))
        for _ in range(_STEPS):
            weights *= (positions / (chances @ weights)) @ chances / positions.sum()
        unvaried = positions * chances[:, 0] * weights[0] / (chances @ weights)
        rate = float(unvaried @ reads / (unvaried @ depth))
    return rate


def _kinds_of_position(
    positions_by_depth: Integers, depths: Integers, lesser: Integers
) -> tuple[Integers, Integers, Integers]:
    """Each depth and number of lesser reads that occurs, with its number of positions."""
    scaled = np.minimum(depths, _DEEPEST)
    keys = scaled * _DEEPEST + np.rint(lesser * (scaled / depths)).astype(np.int64).clip(max=scaled // 2)
    keys, positions = np.unique(keys, return_counts=True)
    plain = np.bincount(np.minimum(np.arange(len(positions_by_depth)), _DEEPEST), positions_by_depth).astype(np.int64)
    plain -= np.bincount(scaled, minlength=len(plain))
    depth, reads = np.divmod(np.append(keys, np.flatnonzero(plain) * _DEEPEST), _DEEPEST)
    return depth, reads, np.append(positions, plain[plain > 0])


def _chances(depth: Integers, reads: Integers, frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each kind of position at each frequency. The rarer allele may by chance have the more reads."""
    depth, reads = depth[:, None], reads[:, None]
    reversed_too = binom.pmf(depth - reads, depth, frequencies) * (2 * reads != depth)
    return np.maximum(binom.pmf(reads, depth, frequencies) + reversed_too, 1e-300)
