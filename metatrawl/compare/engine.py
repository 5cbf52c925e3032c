"""Computing a tile, within a memory budget."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from metatrawl.compare import counting_kernels
from metatrawl.compare.arrays import (
    SEEN_SHIFT,
    Cells,
    Integers,
    Landmarks,
    TileSamples,
    aligned_words,
    load_samples,
)
from metatrawl.compare.database import Description
from metatrawl.compare.methods import ConAni, PopAni
from metatrawl.compare.planes import BitPlanes, variable_cells
from metatrawl.compare.tiles import Tile
from metatrawl.compare.walkers import Walker
from metatrawl.compare.walking_kernels import BRIDGED, DIFFERENCES, TOTALS, UNBROKEN, WalkResults
from metatrawl.matrix.base import Matrix
from metatrawl.matrix.rows import CONSENSUS_SHIFT
from metatrawl.process.parallel import consume

# A tile is committed at once, so its side sets how much a kill can lose: a few seconds.
_WIDEST_COUNTED, _WIDEST_WALKED = 1024, 256
_BLOCK_SIDE = 128
_VARIABLE_CELLS_AT_ONCE = 1 << 16
_PAIRS_PER_WALK = 128

_BYTES_PER_PAIR = 128
_BYTES_PER_CELL = 24
_LOADING_BYTES_PER_CELL = {"bitmask": 6, "counts": 40}

_COUNTED = ("positions", PopAni.column, ConAni.column)

Columns = dict[str, NDArray]


@dataclass(frozen=True)
class Engine:
    """Computes the tiles of one comparison. `rows` gives the matrix row of each `sample_idx`."""

    matrix: Matrix
    rows: list[int]
    description: Description

    @property
    def widest_side(self) -> int:
        return _WIDEST_WALKED if self._walks else _WIDEST_COUNTED

    def memory(self, side: int, threads: int) -> int:
        """Bytes that a tile can need at most."""
        cells = len(self.matrix.axis.reference.bases)
        site_bytes = 2 * (22 if self.description.method.needs_counts else 6)
        variable = min(cells, 2 * side * self.matrix.most_sites) if self._walks else _VARIABLE_CELLS_AT_ONCE
        each_sample = cells // 8 + self.matrix.most_sites * site_bytes + counting_kernels.PLANES * variable // 8
        each_pair = _BYTES_PER_PAIR + self.description.gene_bytes
        each_cell = _BYTES_PER_CELL + threads * _LOADING_BYTES_PER_CELL[self.matrix.header.storage_mode]
        return 2 * side * each_sample + side * side * each_pair + cells * each_cell

    def compute(self, tile: Tile, threads: int) -> pa.Table:
        """The columns of the table `pairs`, for the pairs that have a cell in common."""
        rows = [self.rows[member.sample_idx] for member in tile.members]
        samples = load_samples(self.matrix, rows, self.description.method.needs_counts, threads)
        later, earlier = np.nonzero(np.tri(tile.later, tile.earlier, tile.first_later - 1, bool))
        later += tile.first_later
        columns = {name: counts[later, earlier] for name, counts in self._count(samples, tile, threads).items()}
        if not (overlapping := columns["positions"] > 0).all():  # before the walk: thin samples have many such pairs
            later, earlier = later[overlapping], earlier[overlapping]
            columns = {name: columns.pop(name)[overlapping] for name in list(columns)}
        if self._walks:
            columns |= self._walk(samples, np.column_stack([earlier, later]), threads)
        slots = np.array([member.slot for member in tile.members], np.int32)
        columns = {"slot_1": slots[earlier], "slot_2": slots[later]} | columns
        return pa.table({name: _arrow(values) for name, values in columns.items()})

    def differing_cells(self) -> Cells:
        """The cells where the first two of `rows` differ, by the comparison's method."""
        samples = load_samples(self.matrix, self.rows[:2], self.description.method.needs_counts, 1)
        return self._walk_part(samples, self._walker(samples, 1), np.array([[0, 1]]), self._empty_results(1))

    @property
    def _walks(self) -> bool:
        return bool(self.description.walked_columns)

    @cached_property
    def _landmarks(self) -> Landmarks:
        reference, genes = self.matrix.axis.reference, self.matrix.axis.genes
        cells = np.column_stack(genes.cells(reference)) if genes and self.description.genes else np.empty((0, 2), int)
        return Landmarks(reference.starts + reference.lengths, cells, self.description.gene_bits)

    def _walker(self, samples: TileSamples, threads: int) -> Walker:
        return self.description.method.kernel(samples, self.matrix.axis.reference.bases, threads)

    def _walk(self, samples: TileSamples, pairs: Integers, threads: int) -> Columns:
        """Compute the columns that depend on where each pair's differences lie."""
        walker, (totals, gene_counts) = self._walker(samples, threads), self._empty_results(len(pairs))

        def walk(start: int) -> None:
            part = slice(start, start + _PAIRS_PER_WALK)
            self._walk_part(samples, walker, pairs[part], (totals[part], gene_counts[part]))

        consume(range(0, len(pairs), _PAIRS_PER_WALK), walk, threads)
        columns = {
            self.description.method.column: totals[:, DIFFERENCES],
            "unbroken": totals[:, UNBROKEN],
            "bridged": totals[:, BRIDGED],
            "gene_counts": gene_counts,
        }
        return {name: columns[name] for name in self.description.walked_columns}

    def _empty_results(self, pairs: int) -> WalkResults:
        gene_counts = np.empty((pairs, self.description.genes), f"u{self.description.gene_count_bytes}")
        return np.zeros((pairs, len(TOTALS)), np.int32), gene_counts

    def _walk_part(self, samples: TileSamples, walker: Walker, pairs: Integers, results: WalkResults) -> Cells:
        """Fill in the results of some pairs, and return the last pair's differing cells."""
        found = np.empty(2 * np.diff(samples.starts).max(), np.uint32)
        scratch = (aligned_words(3, samples.covered.shape[1]), found)
        return found[: walker(self._landmarks, pairs, scratch, results)]

    def _count(self, samples: TileSamples, tile: Tile, threads: int) -> Columns:
        """Count the common cells and the differences that every comparison stores, in squares of [later, earlier]
        sample.
        """
        blocks, size = _blocks(tile), len(samples.covered)
        counts = {name: np.zeros((size, tile.earlier + 4), np.int32) for name in _COUNTED}
        consume(blocks, partial(counting_kernels.count_common, samples.covered, counts=counts["positions"]), threads)
        shifts = {PopAni.column: SEEN_SHIFT}
        if any(member.has_consensus for member in tile.members):
            shifts[ConAni.column] = CONSENSUS_SHIFT
        bases = self.matrix.axis.reference.bases
        variable = variable_cells(samples, bases, max(shifts.values()))
        for start in range(0, len(variable), _VARIABLE_CELLS_AT_ONCE):
            planes = BitPlanes(samples, variable[start : start + _VARIABLE_CELLS_AT_ONCE], bases, threads)
            for name, shift in shifts.items():
                consume(
                    blocks, partial(counting_kernels.count_differences, planes.of(shift), counts=counts[name]), threads
                )
            del planes  # before the next are made
        return counts


def _blocks(tile: Tile) -> list[counting_kernels.Block]:
    end_earlier, end_later = tile.earlier + -tile.earlier % 4, len(tile.members) + -len(tile.members) % 4
    corners = product(range(0, end_earlier, _BLOCK_SIDE), range(tile.first_later & ~3, end_later, _BLOCK_SIDE))
    blocks = [(i, min(i + _BLOCK_SIDE, end_earlier), j, min(j + _BLOCK_SIDE, end_later)) for i, j in corners]
    return [block for block in blocks if block[0] < block[3]]


def _arrow(values: NDArray) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.LargeListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())
