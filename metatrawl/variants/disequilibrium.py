"""Linkage disequilibrium of pairs of sites, from their joint counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.store.links import Links


class LinkedPairs(NamedTuple):
    """Pairs of cells, with the commonest and the second base of each.

    `counts[i, x, y]` fragments show `first_alleles[i, x]` and `second_alleles[i, y]`.
    """

    first: NDArray[np.int64]
    second: NDArray[np.int64]
    first_alleles: NDArray[np.uint8]
    second_alleles: NDArray[np.uint8]
    counts: NDArray[np.int64]

    @property
    def total(self) -> NDArray[np.int64]:
        return np.einsum("ijk->i", self.counts)


def linked_pairs(
    links: Links,
    sites: NDArray[np.int64],
    site_counts: NDArray[np.integer],
    min_fragments: int,
    order: Sequence[int] = (0, 1, 2, 3),
) -> LinkedPairs:
    """The links between these ascending sites whose four counts add up to `min_fragments` or more.

    Of bases that are equally common at a site, the earlier in `order` comes first.
    """
    bases = np.array(order, np.uint8)
    alleles = bases[np.argsort(-site_counts[:, bases].astype(np.int64), axis=1, kind="stable")[:, :2]]
    first, second = np.searchsorted(sites, links.first), np.searchsorted(sites, links.second)
    padded = np.append(sites, -1)
    rows = np.flatnonzero((padded[first] == links.first) & (padded[second] == links.second))
    at_first, at_second = alleles[first[rows]], alleles[second[rows]]
    counts = links.counts[rows[:, None, None], at_first[:, :, None], at_second[:, None, :]].astype(np.int64)
    pairs = LinkedPairs(links.first[rows], links.second[rows], at_first, at_second, counts)
    enough = np.flatnonzero(pairs.total >= min_fragments)
    return LinkedPairs._make(column[enough] for column in pairs)


def r2_and_d_prime(counts: NDArray[np.integer]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Both for each table of two by two counts. They are NaN where the fragments show only one allele of a site."""
    both, only_first, only_second, neither = counts.reshape(-1, 4).T.astype(np.float64)
    first_major, first_minor = both + only_first, only_second + neither
    second_major, second_minor = both + only_second, only_first + neither
    excess = both * neither - only_first * only_second  # D times the square of the total
    greatest = np.where(
        excess > 0,
        np.minimum(first_major * second_minor, first_minor * second_major),
        np.minimum(first_major * second_major, first_minor * second_minor),
    )
    margins = first_major * first_minor * second_major * second_minor
    with np.errstate(invalid="ignore"):
        return excess**2 / margins, np.abs(excess) / greatest
