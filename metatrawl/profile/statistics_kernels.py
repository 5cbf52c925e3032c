"""Kernels that take statistics straight from the stored layout of docs/formats.md. They see only arrays."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import kernel, signed
from metatrawl.store.codec import BIAS, ESCAPE

Integers = NDArray[np.int64]

CELLS_IN_A_WORD = 16
_LEVEL_WORD = np.uint64(BIAS * 0x1111111111111111)
"""Sixteen cells in which the depth does not change, as in nearly all of a thinly covered genome."""


@kernel
def sum_depths(
    words: NDArray[np.uint64],
    large_steps: NDArray[np.uint32],
    is_deep: NDArray[np.uint8],
    stops: Integers,
    sites: Integers,
) -> tuple[Integers, Integers, Integers]:
    """Walk along the steps once, up to the last of the ascending `stops`. `is_deep` has a flag for each depth.

    Return how many cells have each depth, with deeper ones than `is_deep` knows in its last place; for each stop, the
    sum of the depths before it and the numbers of covered and of deep cells; and the depth of each of the `sites`.
    """
    histogram, before = np.zeros(len(is_deep), np.int64), np.empty((len(stops), 3), np.int64)
    site_depths, in_word = np.empty(len(sites), np.int64), np.empty(CELLS_IN_A_WORD, np.int64)
    last_depth = np.uint64(len(is_deep) - 1)
    cell = depth = escapes = site = total = covered = deep = 0
    for number in range(len(stops)):
        while cell < stops[number]:
            word, first = words[cell >> 4], cell & 15
            cells = min(CELLS_IN_A_WORD - first, stops[number] - cell)
            is_level = word == _LEVEL_WORD
            if is_level:
                slot = min(np.uint64(depth), last_depth)
                histogram[slot] += cells
                total += cells * depth
                covered += cells * (depth > 0)
                deep += cells * signed(is_deep[slot])
            else:
                word >>= np.uint64(4 * first)
                for place in range(first, first + cells):
                    step = signed(word & np.uint64(15))
                    word >>= np.uint64(4)
                    if step == ESCAPE:
                        depth = (depth + signed(large_steps[escapes]) - BIAS) & 0xFFFFFFFF
                        escapes += 1
                    else:
                        depth += step - BIAS
                    in_word[np.uint64(place)] = depth
                    slot = min(np.uint64(depth), last_depth)
                    histogram[slot] += 1
                    total += depth
                    covered += depth > 0
                    deep += signed(is_deep[slot])
            cell += cells
            while site < len(sites) and sites[site] < cell:
                site_depths[site] = depth if is_level else in_word[sites[site] & 15]
                site += 1
        before[number, 0], before[number, 1], before[number, 2] = total, covered, deep
    return histogram, before, site_depths


@kernel
def credible_counts(
    counts: Integers, depths: Integers, bases: NDArray[np.uint8], most_errors: Integers, min_freq: float
) -> Integers:
    """Filter (sites, 4) counts. Return (3, sites): what is left in all, of the commonest base and of the reference's.

    `most_errors` has, for each depth, the greatest count that errors could explain.
    """
    left = np.empty((3, len(depths)), np.int64)
    for site in range(len(depths)):
        total = top = on_reference = 0
        for base in range(4):
            count = counts[site, base]
            count *= (count > most_errors[depths[site]]) & (count >= min_freq * depths[site])
            total += count
            top = max(top, count)
            on_reference += count * (base == bases[site])
        left[0, site], left[1, site], left[2, site] = total, top, on_reference
    return left
