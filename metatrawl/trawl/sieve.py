"""A quick look at the queries' markers alone, which settles the samples that show none of them."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.tracking.catalogue import STRAY_MARKERS
from metatrawl.tracking.detection import DOUBTFUL, screened
from metatrawl.tracking.evidence import is_far_too_deep
from metatrawl.tracking.evidence_kernels import tally_markers
from metatrawl.tracking.founders import NO_STRAIN
from metatrawl.tracking.places import Alleles, bases_of, cells_of
from metatrawl.trawl.findings import NO_SIGN, SearchFinding
from metatrawl.trawl.inquiry import Inquiry

_LEAST_COVERED = 20
"""Markers that must have reads before their absence counts."""
_ANY_STRAIN, _THIN_STRAIN, _HALF = 0.02, 0.2, 0.5
"""The detection limit must reach 2% of the reads, or else both a depth of 0.2x and half of the reads."""
_NO_ERRORS = np.zeros(4)
"""The sample's errors are not known yet. Without them, markers that show count for more, never for less."""


class Sieve:
    """Each query has two sets of markers, as in a `Catalogue`: its strain's own, and its family's."""

    def __init__(self, inquiry: Inquiry) -> None:
        sets, rates = zip(*(pair for strain in inquiry.strains for pair in _markers_of(inquiry, strain)), strict=True)
        order = np.argsort(markers := np.concatenate(sets), kind="stable")
        self._markers, self._owners = markers[order], np.repeat(np.arange(len(sets)), list(map(len, sets)))[order]
        self.cells = cells_of(self._markers)
        # A sample of the strain may lack as many alleles as the threshold allows, so a smaller set rules out nothing.
        self._is_telling = (np.array(rates) > inquiry.threshold.rate) & [len(set_) >= _LEAST_COVERED for set_ in sets]

    @property
    def can_settle(self) -> bool:
        return bool(self._is_telling.reshape(-1, 2).any(axis=1).all())

    def findings(self, counts: NDArray[np.int64], least_reads: int) -> list[SearchFinding] | None:
        """From the counts of A, C, G and T at `cells`. None unless every query is clearly absent."""
        depths, sets = counts.sum(axis=1), len(self._is_telling)
        if not len(covered := np.sort(depths[depths > 0])):
            return None
        depths[is_far_too_deep(depths.astype(np.float64), covered[len(covered) // 2])] = 0
        reads = counts[np.arange(len(counts)), bases_of(self._markers)]
        tally = tally_markers(reads, depths, self._markers, self._owners, sets, _NO_ERRORS, STRAY_MARKERS)
        found, seen = screened(*tally, least_reads), tally[0]
        if (found.chances < DOUBTFUL).any():
            return None
        is_covered = np.bincount(self._owners[depths >= least_reads], minlength=sets) >= _LEAST_COVERED
        limits = np.where(self._is_telling & is_covered, found.least_shares, np.inf).reshape(-1, 2).min(axis=1)
        if limits.max() > max(_ANY_STRAIN, min(_HALF, _THIN_STRAIN / max(depths.mean(), 1e-9))):
            return None
        return [
            SearchFinding("different", NO_SIGN, markers_seen=int(own), detection_limit=limit)
            for own, limit in zip(seen[::2].tolist(), limits.tolist(), strict=True)
        ]


def _markers_of(inquiry: Inquiry, strain: int) -> list[tuple[Alleles, float]]:
    """The strain's own markers and its family's, each with their rate."""
    catalogue, none = inquiry.catalogue, (np.empty(0, np.int64), 0.0)
    if strain == NO_STRAIN:
        return [none, none]
    family = catalogue.families.get(strain)
    return [
        (catalogue.markers[strain], catalogue.marker_rates[strain]),
        (family.markers, family.rate) if family else none,
    ]
