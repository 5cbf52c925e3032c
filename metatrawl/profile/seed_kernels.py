"""Finding the seeds of reads and references.

A seed is a closed syncmer: a 19-mer whose least 8-mer, by a hash that is the same on both strands, is its first or
last. That picks one 19-mer in six, and at least one from any 29 bases, with no regard to what lies around it.
"""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, trailing_zeros
from metatrawl.kernels.simd import WIDTH, equal_to, first_bits, reversed_bits, thirty_two_with_bit, without_lowest_bit
from metatrawl.reads.batch import FIRST_MATE, SECOND_MATE, Bytes, Integers, Reads

Hashes = NDArray[np.uint64]
Marks = NDArray[np.uint64]
"""One bit for each cell, set where a seed begins."""

SEED_LENGTH = 19
STRETCH = 2048
"""Cells taken at a time, so that the work arrays stay in the first cache."""
_FEWEST_APART, _APART_PER_MISMATCH = 10, 0.75
"""So many seeds that lie apart are enough: in all, and for each mismatch that `min_read_ani` allows."""


@helper
def _mark_stretch(bases: Bytes, forward: Bytes, reverse: Bytes, marks: Bytes, ranks: NDArray, least: NDArray) -> None:
    """Set `marks` to 1 where a seed begins. `forward` and `reverse` take the 4-mers of both strands on the way.

    These are plain loops over narrow integers, which the compiler turns into vector code.
    """
    size = len(bases)
    for i in range(size - 3):
        a, b, c, d = bases[i], bases[i + 1], bases[i + 2], bases[i + 3]
        forward[i] = a << 6 | b << 4 | c << 2 | d
        reverse[i] = ~(d << 6 | c << 4 | b << 2 | a)
        marks[i] = (a | b | c | d) & 4
    for i in range(size - 7):
        canonical = min(np.uint16(forward[i] << 8 | forward[i + 4]), np.uint16(reverse[i + 4] << 8 | reverse[i]))
        ranks[i] = (canonical ^ 0x5A93) * 0x9E37
    for i in range(size - 10):
        least[i] = min(min(ranks[i], ranks[i + 1]), min(ranks[i + 2], ranks[i + 3]))
    for i in range(size - 18):
        closed = min(ranks[i], ranks[i + 11]) == min(min(least[i], least[i + 4]), least[i + 8])
        marks[i] = closed & (np.uint8(marks[i] | marks[i + 4] | marks[i + 8] | marks[i + 12] | marks[i + 15]) == 0)


@kernel
def mark_seeds(bases: Bytes, marks: Marks, narrow: Bytes, wide: NDArray[np.uint16]) -> None:
    """Fill `marks`, which begin as zeros. `narrow` and `wide` are room to work in."""
    for begin in range(0, len(bases) - SEED_LENGTH + 1, STRETCH):
        stretch = bases[begin : begin + STRETCH + SEED_LENGTH - 1]
        _mark_stretch(stretch, narrow[0], narrow[1], narrow[2], wide[0], wide[1])
        places = len(stretch) - SEED_LENGTH + 1
        for done in range(0, places, WIDTH):
            marks[(begin + done) // WIDTH] = equal_to(narrow[2], done, 1) & first_bits(places - done)


@helper
def _hash_at(bases: Bytes, cell: int) -> np.uint64:
    """The hash of the 19-mer at a cell. It is the same on both strands, but for its lowest bit."""
    length, used = np.uint64(SEED_LENGTH), first_bits(SEED_LENGTH)
    ahead = (thirty_two_with_bit(bases, cell, 2) & used) << length | thirty_two_with_bit(bases, cell, 1) & used
    # Complementing a base flips both its bits. Reversing the word also swaps its halves, so they are swapped back.
    mirrored = reversed_bits(~ahead) >> np.uint64(64 - 2 * SEED_LENGTH)
    back = (mirrored & used) << length | mirrored >> length
    mixed = min(ahead, back) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed ^ (mixed >> np.uint64(29))) | np.uint64(1)) ^ np.uint64(ahead < back)


@helper
def _marks_from(marks: Marks, cell: int) -> np.uint64:
    """The marks of the 64 cells from `cell`."""
    word, shift = np.uint64(cell >> 6), np.uint64(cell & 63)
    return marks[word] >> shift | (marks[word + np.uint64(1)] << np.uint64(1)) << (np.uint64(63) - shift)


@helper
def _list_all(bases: Bytes, marks: Marks, begin: int, end: int, cells: Integers, hashes: Hashes, count: int) -> int:
    """Add the seeds that begin from `begin` to before `end` to the `count` that are listed. Returns the new count."""
    for done in range(begin, end, WIDTH):
        found = _marks_from(marks, done) & first_bits(end - done)
        while found:
            cell = done + trailing_zeros(found)
            cells[np.uint64(count)], hashes[np.uint64(count)] = cell, _hash_at(bases, cell)
            count += 1
            found = without_lowest_bit(found)
    return count


@helper
def _list_apart(bases: Bytes, marks: Marks, begin: int, end: int, cells: Integers, hashes: Hashes, count: int) -> int:
    """Like `_list_all`, but leave out each seed that overlaps the one listed before it."""
    cell = begin
    while cell < end:
        skipped = trailing_zeros(_marks_from(marks, cell))
        cell += skipped
        if skipped < WIDTH and cell < end:
            cells[np.uint64(count)], hashes[np.uint64(count)] = cell, _hash_at(bases, cell)
            count += 1
            cell += SEED_LENGTH
    return count


@kernel
def list_seeds(bases: Bytes, marks: Marks, cells: Integers, hashes: Hashes) -> int:
    """Fill `cells` and `hashes` with all marked seeds, and return their number. `bases` must end in slack."""
    return _list_all(bases, marks, 0, WIDTH * (len(marks) - 1), cells, hashes, 0)


@helper
def _seed_range(reads: Reads, read: int) -> tuple[int, int]:
    return reads.starts[read], reads.starts[read] + reads.lengths[read] - SEED_LENGTH + 1


@kernel
def list_read_seeds(
    reads: Reads, marks: Marks, min_read_ani: float, cells: Integers, hashes: Hashes, bounds: Integers
) -> None:
    """List the seeds to look up. Those of a read go from `bounds[read]` to `bounds[read + 1]`.

    Seeds that lie apart will do for a read or pair that has enough of them. To hide a place, there must be a mismatch
    in every one, and with the few mismatches that a counted read may have, that hardly ever happens.
    """
    bounds[0] = 0
    for first in range(len(reads.starts)):
        if reads.roles[first] == SECOND_MATE:
            continue
        after, bases = first + 1 + (reads.roles[first] == FIRST_MATE), 0
        for read in range(first, after):
            begin, end = _seed_range(reads, read)
            bounds[read + 1] = _list_apart(reads.bases, marks, begin, end, cells, hashes, bounds[read])
            bases += reads.lengths[read]
        if bounds[after] - bounds[first] < max(_FEWEST_APART, _APART_PER_MISMATCH * (1 - min_read_ani) * bases):
            for read in range(first, after):
                begin, end = _seed_range(reads, read)
                bounds[read + 1] = _list_all(reads.bases, marks, begin, end, cells, hashes, bounds[read])
