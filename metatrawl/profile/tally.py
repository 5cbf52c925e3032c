"""What a genome's statistics rest on, from one pass over its stored counts. No array has an entry for each cell."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import UNKNOWN
from metatrawl.profile import statistics_kernels as kernels
from metatrawl.profile.statistics import CredibleAlleles, RangeSums
from metatrawl.settings.counting import MIN_COV, ErrorModel
from metatrawl.store.codec import expand, unpack_integers
from metatrawl.store.counts import most_errors
from metatrawl.store.lookup import split_depths


@dataclass(frozen=True)
class Tally:
    cells_by_depth: NDArray[np.int64]
    alleles: CredibleAlleles
    ranges: RangeSums


def tally(
    blobs: dict[str, bytes],
    bases: NDArray[np.uint8],
    max_depth: int,
    model: ErrorModel | None,
    begins: NDArray[np.int64],
    ends: NDArray[np.int64],
) -> Tally:
    """`bases` are the reference's. Each range has the cells from its begin up to its end, without the end."""
    depths = np.arange(max_depth + 2)  # one more, in which a wrong `max_depth` would show
    errors = most_errors(model, depths) if model else np.zeros_like(depths)
    # Away from the sites a cell has only the reference base, so its depth says what the filter leaves of it.
    left_of = depths * (depths > errors)
    is_deep = left_of >= MIN_COV

    sites = np.cumsum(unpack_integers(blobs["sites"]), dtype=np.int64)
    stops, stop_numbers = np.unique(np.concatenate([begins, ends, [len(bases)]]), return_inverse=True)
    steps = expand(blobs["steps"])
    words = np.concatenate([steps, np.zeros(-len(steps) % 8, np.uint8)]).view(np.uint64)
    if stops[0] < 0 or stops[-1] > len(bases) or len(bases) > len(words) * kernels.CELLS_IN_A_WORD:
        raise ValueError("the counts, the genes and the reference are not of one genome")
    histogram, before, site_depths = kernels.sum_depths(
        words, unpack_integers(blobs["large_steps"]), is_deep.view(np.uint8), stops, sites
    )
    if histogram[-1]:
        raise ValueError(f"the counts are deeper than {max_depth}")

    # Shallower sites change no statistic. The others were counted like any cell, which is now put right.
    matter = site_depths >= MIN_COV
    sites, raw_depths = sites[matter], site_depths[matter]
    site_bases = bases[sites]
    counts = split_depths(blobs, sites, site_bases, raw_depths)
    min_freq = float(model.min_freq if model else 0)
    depth, top, on_reference = kernels.credible_counts(counts, raw_depths, site_bases, errors, min_freq)
    is_called = (depth >= MIN_COV) & (site_bases != UNKNOWN)
    elsewhere = histogram - np.bincount(raw_depths, minlength=len(histogram))
    alleles = CredibleAlleles(
        deep_cells=int(elsewhere[is_deep].sum() + np.count_nonzero(depth >= MIN_COV)),
        deeper_cells=int(elsewhere[left_of > MIN_COV].sum() + np.count_nonzero(depth > MIN_COV)),
        called_cells=int(elsewhere[is_deep].sum() + np.count_nonzero(is_called)),
        is_called=is_called,
        depth=depth,
        top=top,
        on_reference=on_reference,
    )

    def in_ranges(chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
        cells = sites[chosen]
        return np.searchsorted(cells, ends) - np.searchsorted(cells, begins)

    at_begins, at_ends = before[stop_numbers[:-1].reshape(2, -1)]
    total, covered, deep = (at_ends - at_begins).T
    was_deep = is_deep[raw_depths]
    called = deep + in_ranges(is_called & ~was_deep) - in_ranges(was_deep & ~is_called)
    sums = RangeSums(ends - begins, total, covered, called, in_ranges(alleles.is_substituted))
    return Tally(histogram[:-1], alleles, sums)
