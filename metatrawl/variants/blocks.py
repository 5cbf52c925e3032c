"""Stretches where two samples differ far more often than elsewhere, or far more rarely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import Reference
from metatrawl.tracking.places import Cells, Flags

_PARTS = 20
_DENSER, _LEAST_RATE, _LEAST_DIFFERENCES = 10, 1e-3, 4
_SPARSER = 50
_FALSE_BLOCKS = 0.001


class DifferenceBlock(NamedTuple):
    """From the cell `first` to the cell `last`. At the rate outside the blocks it would have `expected` differences."""

    kind: str
    first: int
    last: int
    sites_compared: int
    differences: int
    expected_differences: float


@dataclass(frozen=True, eq=False)
class BlockSearch:
    """Only the cells that `is_compared` count as lying between two differences."""

    reference: Reference
    is_compared: Flags

    def recombined(self, differences: Cells) -> list[DifferenceBlock]:
        """Each reaches from its first difference to its last."""
        return self._find("recombined", differences) if len(differences) >= _LEAST_DIFFERENCES else []

    def identical(self, differences: Cells) -> list[DifferenceBlock]:
        return self._find("identical", differences) if len(differences) else []

    @cached_property
    def _before(self) -> NDArray[np.int64]:
        """The number of compared cells before each cell, and before the end."""
        return np.append(0, np.cumsum(self.is_compared))

    def _find(self, kind: str, differences: Cells) -> list[DifferenceBlock]:
        """The usual rate is first that of the median part of the genome, and then that outside the blocks found."""
        sites = int(self._before[-1])
        in_parts = np.bincount(self._before[differences] * _PARTS // sites, minlength=_PARTS)
        blocks = list(self._at_rate(kind, differences, max(float(np.median(in_parts)) * _PARTS, 1) / sites))
        outside = len(differences) - sum(block.differences for block in blocks)
        rate = (outside + 1) / (sites - sum(block.sites_compared for block in blocks) + 1)
        return list(self._at_rate(kind, differences, rate))

    def _at_rate(self, kind: str, differences: Cells, usual: float) -> Iterator[DifferenceBlock]:
        is_dense = kind == "recombined"
        inside = max(_DENSER * usual, _LEAST_RATE) if is_dense else usual / _SPARSER
        # Scores are log-likelihood ratios: of each difference, and of the gap that follows it, in turn.
        ends = np.append(self.reference.starts - 1, len(self.is_compared))
        points = np.union1d(differences, ends)
        scores = np.empty(2 * len(points) - 1)
        scores[0::2] = np.where(np.isin(points, ends), -np.inf, np.log(inside / usual))
        scores[1::2] = (usual - inside) * (self._before[points[1:]] - self._before[points[:-1] + 1])
        for start, end in _high_scoring_runs(scores.tolist(), float(np.log(len(points) / _FALSE_BLOCKS))):
            low, high = self._before[points[start // 2] + start % 2], self._before[points[(end + 1) // 2] + 1 - end % 2]
            first, last = (np.searchsorted(self._before, [low + 1, high]) - 1).tolist()
            found, sites = int(np.diff(np.searchsorted(differences, [first, last + 1]))[0]), int(high - low)
            if found >= _LEAST_DIFFERENCES or not is_dense:
                yield DifferenceBlock(kind, first, last, sites, found, usual * sites)


def _high_scoring_runs(scores: Sequence[float], least: float) -> Iterator[tuple[int, int]]:
    """The first and last index of each run whose sum reaches `least`. A run ends once the sum has fallen by as much."""
    start = end = 0
    running = best = 0.0
    for index, score in enumerate(scores):
        running += score
        if running > best:
            best, end = running, index
        elif running <= 0 or running < best - least:
            if best >= least:
                yield start, end
            start, running, best = index + 1, 0.0, 0.0


def is_inside(cells: Cells, blocks: Sequence[DifferenceBlock]) -> Flags:
    """The blocks ascend, and do not overlap."""
    edges = [edge for block in blocks for edge in (block.first, block.last + 1)]
    return np.searchsorted(edges, cells, side="right") % 2 == 1
