"""Moving counts from one genome of a species to another, through the stretches that the two have in common."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.anchors import WORD, Integers, Words, complement, find_anchors, runs
from metatrawl.genomes.reference import Reference
from metatrawl.store.counts import GenomeCounts

_MOST_MISMATCHES = 0.1
_SHORTEST_BLOCK = 50
_TRIMMED = 10
"""Of each end of a block. It may end at an indel, near which reads are often misaligned."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """Blocks without gaps. `starts` ascend, and are cells of the copy's forward and then its reverse strand."""

    starts: Integers
    lengths: Integers
    target_starts: Integers


def align(copy: Reference, target: Reference) -> Alignment:
    """Join the words that each genome has once, wherever two in a row are equally far apart in both."""
    anchors = find_anchors(Words.of(copy.bases), Words.of(target.bases))
    cells, target_cells = anchors.cells, anchors.target_cells
    # Two indels that cancel leave the words equally far apart, with nonsense between them.
    is_joined = np.zeros(max(len(cells) - 1, 0), np.int8)
    is_joined[anchors.links] = anchors.mismatches <= 2 + _MOST_MISMATCHES * anchors.link_lengths

    edges = np.diff(is_joined, prepend=0, append=0)
    first, last = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    lengths = cells[last] - cells[first] + WORD - 2 * _TRIMMED
    kept = lengths >= _SHORTEST_BLOCK
    return Alignment(cells[first][kept] + _TRIMMED, lengths[kept], target_cells[first][kept] + _TRIMMED)


def pool(parts: Iterable[tuple[GenomeCounts, Alignment | None]], target: Reference) -> GenomeCounts:
    """Add up one sample's counts on the target's axis. Those with no alignment lie on that axis already."""
    depth = np.zeros(len(target.bases), np.uint32)
    odd_cells, odd_counts = [np.empty(0, np.int64)], [np.empty((0, 4), np.uint32)]
    for counts, alignment in parts:
        cells, target_cells, is_reverse = _covered_cells(counts, alignment)
        np.add.at(depth, target_cells, counts.depth[cells])
        site_of = np.full(len(counts.depth), -1, np.int32)
        site_of[counts.sites] = np.arange(len(counts.sites))
        bases, sites = counts.reference.bases[cells], site_of[cells]
        # Elsewhere all reads have the target's base, so the depth says it all.
        odd = (sites >= 0) | (np.where(is_reverse, complement(bases), bases) != target.bases[target_cells])
        rows = counts.depth[cells[odd], None] * (bases[odd, None] == np.arange(4))
        rows[sites[odd] >= 0] = counts.site_counts[sites[sites >= 0]]
        odd_cells.append(target_cells[odd])
        odd_counts.append(np.where(is_reverse[odd, None], rows[:, ::-1], rows))
    sites, row_of = np.unique(np.concatenate(odd_cells), return_inverse=True)
    site_counts = np.zeros((len(sites), 4), np.uint32)
    np.add.at(site_counts, row_of, np.concatenate(odd_counts))
    site_counts[np.arange(len(sites)), target.bases[sites] & 3] += depth[sites] - site_counts.sum(1, dtype=np.uint32)
    return GenomeCounts(target, depth, sites.astype(np.int64), site_counts)


def _covered_cells(counts: GenomeCounts, alignment: Alignment | None) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    """The aligned cells that have reads, their cells on the target, and whether each lies on its other strand."""
    if alignment is None:
        cells = np.flatnonzero(counts.depth)
        return cells, cells, np.zeros(len(cells), bool)
    cells, length = runs(alignment.starts, alignment.lengths), len(counts.depth)
    is_reverse = cells >= length
    cells = np.where(is_reverse, 2 * length - 1 - cells, cells)
    covered = counts.depth[cells] > 0
    return cells[covered], runs(alignment.target_starts, alignment.lengths)[covered], is_reverse[covered]
