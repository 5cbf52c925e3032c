"""Exact tests on many small tables at once, and the false discovery rate among them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

Floats = NDArray[np.float64]


def fisher_p(reads_1: ArrayLike, depth_1: ArrayLike, reads_2: ArrayLike, depth_2: ArrayLike) -> Floats:
    """Fisher's exact test that an allele has one frequency in two samples: twice the lesser tail."""
    a, row_1, c, row_2 = np.broadcast_arrays(*(np.asarray(x, np.float64) for x in (reads_1, depth_1, reads_2, depth_2)))
    # Count the other allele where that makes the lower tail the lesser.
    is_higher = a * row_2 > c * row_1
    a, c = np.where(is_higher, row_1 - a, a), np.where(is_higher, row_2 - c, c)
    b, d = row_1 - a, row_2 - c
    term = np.exp(_log_choose(row_1, a) + _log_choose(row_2, c) - _log_choose(row_1 + row_2, a + c))
    tail, step = term, 0
    while (term > 1e-12 * tail).any():
        term = term * (a - step) * (d - step) / ((b + step + 1) * (c + step + 1))
        tail, step = tail + term, step + 1
    return np.minimum(2 * tail, 1)


def _log_choose(n: Floats, k: Floats) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def q_values(p_values: Floats) -> Floats:
    """The least false discovery rate at which each test is a finding (Benjamini and Hochberg)."""
    descending = np.argsort(-p_values, kind="stable")
    ranks = np.arange(len(p_values), 0, -1)
    q = np.empty(len(p_values))
    q[descending] = np.minimum.accumulate(p_values[descending] * len(p_values) / ranks)
    return q


def chance_of_at_least(times: NDArray[np.int64], chances: Floats) -> Floats:
    """For each column of `chances`, whose rows are independent trials: the chance of so many successes, or more."""
    at_least = np.zeros((int(times.max(initial=0)) + 1, len(times)))
    at_least[0] = 1
    for chance in chances:
        at_least[1:] = at_least[1:] * (1 - chance) + at_least[:-1] * chance
    return at_least[times, np.arange(len(times))]
