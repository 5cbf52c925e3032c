"""Searching the samples of one genome, with the whole model for as few of them as it takes.

A small project is modelled whole. In a large one, a panel of samples shows which alleles are the queries' markers. The
sieve then settles the samples that lack those, and the rest are modelled beside the panel.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from metatrawl.process.parallel import ordered_map
from metatrawl.tracking.bounds import Threshold
from metatrawl.tracking.genotypes import Bases
from metatrawl.tracking.places import Cells
from metatrawl.trawl.findings import SearchFinding
from metatrawl.trawl.inquiry import Inquiry, Weighed
from metatrawl.trawl.sieve import Sieve

MODELLED_AT_ONCE = 150
PANEL = 32
_SIFTED_AT_ONCE = 250
_MOST_ADDITIONS = 3


class Samples(Protocol):
    """The samples of one genome, by number. Those that are likely to show their strains well come first."""

    @property
    def reference(self) -> Bases: ...
    def __len__(self) -> int: ...
    def weigh(self, sample: int) -> Weighed: ...
    def least_reads(self, sample: int) -> int: ...
    def reader(self, cells: Cells) -> Callable[[int], NDArray[np.int64]]:
        """A function that gives a sample's counts of A, C, G and T at these cells."""


class Trawl:
    """One search. Its results depend on the samples and their order, but not on the threads."""

    def __init__(self, queries: Sequence[Weighed], samples: Samples, threshold: Threshold, threads: int) -> None:
        self._queries, self._samples, self._threshold, self._threads = queries, samples, threshold, threads
        self._panel: dict[int, Weighed] = {}
        self._found: dict[int, list[SearchFinding]] = {}

    def run(self) -> list[list[SearchFinding]]:
        """For each sample, a finding for each query."""
        everyone = range(len(self._samples))
        unsettled = list(everyone) if len(everyone) <= MODELLED_AT_ONCE else self._sift_all()
        for start in range(0, len(unsettled), MODELLED_AT_ONCE):
            self._model(self._panel | self._weighed(unsettled[start : start + MODELLED_AT_ONCE]))
        return [self._found[sample] for sample in everyone]

    def _sift_all(self) -> list[int]:
        """Returns the samples that are still unsettled."""
        coming, unsettled, additions = iter(range(len(self._samples))), list[int](), 0
        sieve = self._add_to_panel(list(islice(coming, PANEL)))
        while batch := list(islice(coming, _SIFTED_AT_ONCE)):
            unsettled += self._sift(batch, sieve)
            if len(unsettled) >= PANEL and additions < _MOST_ADDITIONS:
                # These may be relatives of a kind that the panel lacks, whose alleles then pass for markers.
                sieve, additions = self._add_to_panel(unsettled[: PANEL // 2]), additions + 1
                unsettled = self._sift(unsettled[PANEL // 2 :], sieve)
        return unsettled

    def _add_to_panel(self, samples: Sequence[int]) -> Sieve:
        self._panel |= self._weighed(samples)
        return Sieve(self._model(self._panel))

    def _sift(self, samples: list[int], sieve: Sieve) -> list[int]:
        """Returns those that the sieve cannot settle."""
        read = self._samples.reader(sieve.cells)

        def look(sample: int) -> list[SearchFinding] | None:
            return sieve.findings(read(sample), self._samples.least_reads(sample))

        if sieve.can_settle:
            looked = zip(samples, ordered_map(look, samples, self._threads, depth=16), strict=True)
            self._found |= {sample: findings for sample, findings in looked if findings}
        return [sample for sample in samples if sample not in self._found]

    def _weighed(self, samples: Sequence[int]) -> dict[int, Weighed]:
        return dict(zip(samples, ordered_map(self._samples.weigh, samples, self._threads), strict=True))

    def _model(self, samples: dict[int, Weighed]) -> Inquiry:
        inquiry = Inquiry(
            self._queries, list(samples.values()), self._samples.reference, self._threshold, self._threads
        )
        self._found |= {sample: inquiry.findings(place) for place, sample in enumerate(samples)}
        return inquiry
