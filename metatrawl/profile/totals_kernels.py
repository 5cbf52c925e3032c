"""One genome's steps and events, summed up. `counter_kernels` says what those are.

An event's cell is counted from the genome's first here, and events outside the genome are passed over. A set of cells
is an array of words with a bit for each.
"""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, popcount, signed, trailing_zeros
from metatrawl.kernels.simd import WIDTH, first_bits, without_lowest_bit
from metatrawl.profile.counter_kernels import CARRY, EVENT_BITS, READ_START
from metatrawl.reads.batch import Bytes, Integers

CellSet = NDArray[np.uint64]
Counts = NDArray[np.uint32]


@helper
def _fields(event: int) -> tuple[int, int, int]:
    """An event's cell, its kind, and 1 or -1."""
    return event >> EVENT_BITS, event >> 1 & 7, 1 - 2 * (event & 1)


@helper
def _insert(cells: CellSet, cell: int) -> None:
    cells[cell >> 6] |= np.uint64(1) << np.uint64(cell & 63)


@kernel
def mark_cells(events: Integers, length: int, differing: CellSet, starts: CellSet) -> tuple[int, int]:
    """Mark the cells where a base differs, and where a read starts. Returns the number of such reads and of carries.

    A copy's start stays when it is taken back, as that of the fragment that is kept.
    """
    reads = carries = 0
    for event in events:
        cell, kind, sign = _fields(event)
        if not 0 <= cell < length:
            continue
        if kind == READ_START:
            _insert(starts, cell)
            reads += sign
        elif kind == CARRY:
            carries += 1
        else:
            _insert(differing, cell)
    return reads, carries


@kernel
def list_cells(cells: CellSet) -> tuple[Integers, Integers]:
    """The cells of a set in order, and for each of its words how many cells come before it."""
    ranks, count = np.empty(len(cells), np.int64), 0
    for index in range(len(cells)):
        ranks[index] = count
        count += popcount(cells[index])
    listed = np.empty(count, np.int64)
    for index in range(len(cells)):
        word, at = cells[index], ranks[index]
        while word:
            listed[at] = WIDTH * index + trailing_zeros(word)
            word, at = without_lowest_bit(word), at + 1
    return listed, ranks


@helper
def cells_before(cells: CellSet, ranks: Integers, cell: int) -> int:
    """How many cells of a set come before this one. `ranks` are from `list_cells`."""
    return ranks[cell >> 6] + popcount(cells[cell >> 6] & first_bits(cell & 63))


@kernel
def add_bases(events: Integers, length: int, differing: CellSet, ranks: Integers, counts: Counts) -> None:
    """Add the bases to `counts`, which has a row of A, C, G and T for each cell of `differing`."""
    for event in events:
        cell, kind, sign = _fields(event)
        if 0 <= cell < length and kind < READ_START:
            counts[cells_before(differing, ranks, cell), kind] += sign


@kernel
def add_carries(events: Integers, steps: NDArray[np.int32]) -> None:
    for event in events:
        cell, kind, sign = _fields(event)
        if 0 <= cell < len(steps) and kind == CARRY:
            steps[cell] += 256 * sign


@kernel
def complete_sites(steps: NDArray, bases: Bytes, sites: Integers, counts: Counts) -> tuple[int, int, int]:
    """Give the rest of each site's depth to the reference's base, and drop the sites whose bases were all taken back.

    Returns the number of sites left, the number of covered cells and the greatest depth.
    """
    kept = depth = covered = deepest = done = 0
    for index in range(len(sites) + 1):
        end = sites[index] + 1 if index < len(sites) else len(steps)
        for step in steps[done:end]:
            depth += step
            covered += depth > 0
            deepest = max(deepest, depth)
        done = end
        if index == len(sites):
            break
        differing = 0
        for base in range(4):
            counts[kept, base] = counts[index, base]
            differing += signed(counts[index, base])
        # On an unknown reference base nothing is left over, so any column will do.
        counts[kept, bases[end - 1] & 3] += depth - differing
        sites[kept] = end - 1
        kept += differing > 0
    return kept, covered, deepest
