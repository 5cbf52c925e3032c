"""Genes that one sample's strain has and another's lacks, from their depth beside the genome's."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from metatrawl.genomes.reference import Gene, Reference
from metatrawl.tracking.places import Flags
from metatrawl.variants.movement import Population
from metatrawl.variants.significance import Floats, q_values

_ABSENT, _PRESENT, _REPEATED = 0.1, 0.5, 2.0
"""In copies for each genome."""
_FRAGMENT = 300
"""A gene's depth varies by chance as if each stretch of this length had reads of its own."""
_UNEVEN = 0.5
"""One library may cover a gene this much worse than another, though it is there."""
_LEAST_BREADTH = 0.8


@dataclass(frozen=True, eq=False)
class GenePieces:
    """The cells from each of `starts` to before its end belong to the gene with the number `owners`."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    owners: NDArray[np.int64]

    @classmethod
    def of(cls, genes: list[Gene], reference: Reference) -> Self:
        offsets = dict(zip(reference.scaffolds, reference.starts.tolist(), strict=True))
        rows = [
            (offsets[gene.scaffold] + first - 1, offsets[gene.scaffold] + last, number)
            for number, gene in enumerate(genes)
            for first, last in gene.pieces
        ]
        return cls(*np.array(rows, np.int64).reshape(-1, 3).T)

    def sums(self, values: NDArray) -> Floats:
        """For each gene, the sum of its cells' values."""
        before = np.append(0, np.cumsum(values, dtype=np.int64))
        return np.bincount(self.owners, before[self.ends] - before[self.starts]).astype(np.float64)

    @property
    def lengths(self) -> Floats:
        return np.bincount(self.owners, self.ends - self.starts).astype(np.float64)


@dataclass(frozen=True, eq=False)
class GeneDepths:
    """Each gene's `copies` for each genome, and the number of `fragments` that one copy would have."""

    copies: Floats
    fragments: Floats
    is_present: Flags

    @classmethod
    def of(cls, sample: Population, pieces: GenePieces) -> Self:
        lengths, typical = pieces.lengths, 0.0 if sample.outline.is_sliver else sample.outline.depth
        if not (typical and len(lengths)):
            return cls(np.zeros(len(lengths)), np.zeros(len(lengths)), np.zeros(len(lengths), bool))
        depths, breadths = (pieces.sums(values) / lengths for values in (sample.counts.depth, sample.counts.depth > 0))
        copies = depths / typical
        # Reads that pile up on one domain, or far outnumber the genome's, are another species' or a mobile element's.
        is_present = (copies >= _PRESENT) & (copies <= _REPEATED) & (breadths >= _LEAST_BREADTH * -np.expm1(-depths))
        return cls(copies, typical * np.maximum(lengths / _FRAGMENT, 1), is_present)


class GeneChanges(NamedTuple):
    """`genes` are numbers. `compared` counts the genes that a sample has, and whose lack in the other would show."""

    genes: NDArray[np.int64]
    is_gain: Flags
    p_values: Floats
    q_values: Floats
    compared: int


def changed_genes(first: GeneDepths, second: GeneDepths, fdr: float) -> GeneChanges:
    """The genes that are present in one sample, and have too few reads in the other for chance."""
    (lost, loss_would_show), (gained, gain_would_show) = _absences(first, second, fdr), _absences(second, first, fdr)
    p_values = np.minimum(2 * np.minimum(lost, gained), 1)
    q = q_values(p_values)
    genes = np.flatnonzero(q <= fdr)
    compared = int(np.count_nonzero(loss_would_show | gain_would_show))
    return GeneChanges(genes, gained[genes] < lost[genes], p_values[genes], q[genes], compared)


def _absences(having: GeneDepths, lacking: GeneDepths, fdr: float) -> tuple[Floats, Flags]:
    """Each gene's p-value of being absent from `lacking`, and whether a lone loss with no reads would be found."""
    there, here = having.copies * having.fragments, np.ceil(lacking.copies * lacking.fragments)
    share = _UNEVEN * lacking.fragments / np.maximum(_UNEVEN * lacking.fragments + having.fragments, 1e-9)
    is_absent = having.is_present & (lacking.copies <= _ABSENT)
    p_values = np.where(is_absent, bdtr(here, (here + np.floor(there)).astype(np.int64), share), 1)
    return p_values, having.is_present & (2 * (1 - share) ** np.floor(there) * len(there) <= fdr)
