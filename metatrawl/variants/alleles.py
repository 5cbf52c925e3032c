"""Which bases of a position are alleles, and the class that this gives the position."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import BASES, UNKNOWN, Reference
from metatrawl.settings.counting import MIN_COV, ErrorModel
from metatrawl.store.counts import GenomeCounts, most_errors, reference_counts

if TYPE_CHECKING:
    from metatrawl.project.profiles import GenomeProfile

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bases = NDArray[np.uint8]

CLASSES = ("AmbiguousReference", "DivergentSite", "SNS", "SNV", "con_SNV", "pop_SNV")
"""inStrain's classes. A position has the first that fits."""


@dataclass(frozen=True)
class AlleleRules:
    """At a depth of `min_cov` or more, a base is an allele if it has `min_freq` of it, and that depth's `least_reads`.

    Of bases with equal counts, the first in `order` is taken for the commoner.
    """

    min_cov: int = MIN_COV
    min_freq: float = ErrorModel.min_freq
    least_reads: Callable[[Integers], Integers] = np.ones_like
    order: str = BASES

    def alleles(self, counts: NDArray[np.integer]) -> Flags:
        """For rows of counts of A, C, G and T, which of the four are alleles."""
        depth = depths_of(counts)
        return self.is_allele(counts, depth[:, None], self.least_reads(depth)[:, None])

    def is_allele(self, reads: NDArray[np.integer], depth: Integers, least_reads: Integers) -> Flags:
        return (depth >= self.min_cov) & (reads >= least_reads) & (reads / np.maximum(depth, 1) >= self.min_freq)


def rules_of(profile: "GenomeProfile", min_cov: int | None = None, min_freq: float | None = None) -> AlleleRules:
    """The rules of a sample's own error model. An imported sample has none, since its errors are gone already."""
    if (model := profile.provenance.error_model) is None:
        return AlleleRules(min_cov or MIN_COV, min_freq or 0)
    least_share = model.min_freq if min_freq is None else min_freq
    return AlleleRules(min_cov or MIN_COV, least_share, lambda depths: most_errors(model, depths) + 1)


@dataclass(frozen=True, eq=False)
class Variants:
    """Cells of one sample, each with its `reference` base, its `counts` of A, C, G and T, and which are `alleles`."""

    cells: Integers
    reference: Bases
    counts: Integers
    alleles: Flags
    order: str = BASES

    @classmethod
    def at(cls, counts: GenomeCounts, cells: Integers, rules: AlleleRules) -> Self:
        """Any cells, whether they vary or not."""
        own = counts_of_cells(counts, cells)
        return cls(cells, counts.reference.bases[cells], own, rules.alleles(own), rules.order)

    @cached_property
    def depth(self) -> Integers:
        return depths_of(self.counts)

    @property
    def consensus(self) -> Bases:
        """The base with the most reads."""
        return self._ranked[:, 0]

    @property
    def second(self) -> Bases:
        """The base with the next most reads, whether it is an allele or not."""
        return self._ranked[:, 1]

    @cached_property
    def has_reference(self) -> Flags:
        """Whether the reference's base is among the alleles."""
        return reference_counts(self.reference, self.alleles.view(np.uint8)) > 0

    @cached_property
    def classes(self) -> Integers:
        """Indices into CLASSES."""
        number = depths_of(self.alleles)
        is_seen = self.has_reference | (self.second == self.reference)
        fits = [self.reference == UNKNOWN, number == 0, number == 1, self.consensus == self.reference, is_seen]
        return np.select(fits, range(len(fits)), len(fits))

    def consensus_of(self, reference: Reference) -> Bases:
        """The bases of all cells: the consensus where one of ours has an allele, and elsewhere the reference's."""
        bases, called = reference.bases.copy(), depths_of(self.alleles) > 0
        bases[self.cells[called]] = self.consensus[called]
        return bases

    @cached_property
    def _ranked(self) -> Bases:
        order = np.array([BASES.index(base) for base in self.order], np.uint8)
        return order[np.argsort(-self.counts[:, order], axis=1, kind="stable")]


def call_variants(counts: GenomeCounts, rules: AlleleRules) -> Variants:
    """The cells that are deep enough, and whose alleles are anything but the reference's base alone."""
    depth, bases = counts.depth[counts.sites].astype(np.int64), counts.reference.bases[counts.sites]
    agreeing, least = reference_counts(bases, counts.site_counts), rules.least_reads(depth)
    # Most sites hold one error, which is told without looking at each base.
    is_plain = rules.is_allele(agreeing, depth, least) & ~rules.is_allele(depth - agreeing, depth, least)
    rows = np.flatnonzero((depth >= rules.min_cov) & ~is_plain)
    own, bases = counts.site_counts[rows].astype(np.int64), bases[rows]
    alleles = rules.alleles(own)
    varies = (alleles != (bases[:, None] == np.arange(4))).any(axis=1) | (bases == UNKNOWN)
    return Variants(counts.sites[rows[varies]], bases[varies], own[varies], alleles[varies], rules.order)


def counts_of_cells(counts: GenomeCounts, cells: Integers) -> Integers:
    """The counts of A, C, G and T at any cells."""
    found = counts.depth[cells].astype(np.int64)[:, None] * (counts.reference.bases[cells][:, None] == np.arange(4))
    if len(counts.sites):
        rows = np.searchsorted(counts.sites, cells).clip(max=len(counts.sites) - 1)
        is_site = counts.sites[rows] == cells
        found[is_site] = counts.site_counts[rows[is_site]]
    return found


def depths_of(counts: NDArray[np.integer] | Flags) -> Integers:
    """The sum of each row of four. NumPy's own sum is slow along so short an axis."""
    depths = counts[:, 0].astype(np.int64)
    for base in range(1, 4):
        depths += counts[:, base]
    return depths
