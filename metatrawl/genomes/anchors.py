"""A coarse alignment of two genomes of one species, through the words that each of them has exactly once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import UNKNOWN

Integers = NDArray[np.int64]
Bases = NDArray[np.uint8]

WORD = 21
_WORD_STARTS_WITH = (1, 0)
"""C and A. That picks the same sixteenth of the words in every genome, whatever its GC content."""
LONGEST_STEP = 1000


@dataclass(frozen=True, eq=False)
class Words:
    """A genome's forward strand and then its reverse, with the picked words that occur once, and their cells."""

    bases: Bases
    words: Integers
    cells: Integers

    @classmethod
    def of(cls, forward: Bases) -> "Words":
        bases = np.concatenate([forward, complement(forward[::-1])])
        first, second = _WORD_STARTS_WITH
        cells = np.flatnonzero((bases[:-WORD] == first) & (bases[1 : 1 - WORD] == second))
        words, seen = np.zeros(len(cells), np.int64), np.zeros(len(cells), np.uint8)
        for offset in range(WORD):
            letters = bases[cells + offset]
            words, seen = words << 2 | letters & 3, seen | letters
        known = seen < UNKNOWN
        words, places, times = np.unique(words[known], return_index=True, return_counts=True)
        return cls(bases, words[times == 1], cells[known][places[times == 1]])


@dataclass(frozen=True, eq=False)
class Anchors:
    """The words that two genomes share, in the order of their `cells` on both strands of the first.

    A link joins an anchor to the next, if the two are close and equally far apart in both genomes. `links` holds the
    index of that anchor, and `mismatches` the bases that differ between the two.
    """

    cells: Integers
    target_cells: Integers
    links: Integers
    mismatches: Integers

    @property
    def link_lengths(self) -> Integers:
        return self.cells[self.links + 1] - self.cells[self.links]


def find_anchors(ours: Words, target: Words) -> Anchors:
    forward = target.cells + WORD <= len(target.bases) // 2
    _, here, there = np.intersect1d(ours.words, target.words[forward], assume_unique=True, return_indices=True)
    order = ours.cells[here].argsort()
    cells, target_cells = ours.cells[here][order], target.cells[forward][there][order]

    steps = np.diff(cells)
    links = np.flatnonzero((steps == np.diff(target_cells)) & (steps <= LONGEST_STEP))
    lengths = steps[links]
    one, other = ours.bases[runs(cells[links], lengths)], target.bases[runs(target_cells[links], lengths)]
    differ = (one != other) & ((one | other) < UNKNOWN)
    mismatches = np.bincount(np.repeat(np.arange(len(links)), lengths)[differ], minlength=len(links))
    return Anchors(cells, target_cells, links, mismatches)


def complement(bases: Bases) -> Bases:
    return np.array([3, 2, 1, 0, UNKNOWN], np.uint8)[bases]


def runs(starts: Integers, lengths: Integers) -> Integers:
    """All cells of the runs that have these starts and lengths."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
