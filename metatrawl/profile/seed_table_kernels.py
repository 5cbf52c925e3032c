"""The hash table that finds a seed's places in the reference.

It is made of cache lines, so that a look-up reads memory once. A line has ten tags of 16 bits, a word of 32 spill
bits, and the ten tags' cells. A tag is 15 bits of the seed's hash and a bit for its strand, and is never 0. A seed that
finds its line full goes on to the next, and sets one of the spill bits, chosen by its hash. So a look-up seldom needs
the next line. About one look-up in 5,000 meets another seed's tag, and gets a place where the read does not fit.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, popcount, signed, trailing_zeros
from metatrawl.kernels.simd import first_bits, prefetch, sixteen_equal_to
from metatrawl.profile.seed_kernels import Hashes
from metatrawl.reads.batch import Integers

MAX_PLACES = 32
"""A seed with this many places is a repeat whose other places are not kept."""
SLOTS = 10
LINE_WORDS = 16
_SPILL_WORD, _FIRST_CELL_WORD = 5, 6
LOOK_AHEAD = 32


class Table(NamedTuple):
    """Two views of the same lines. A line is known by the index of its first word."""

    words: NDArray[np.uint32]
    tags: NDArray[np.uint16]


@helper
def home_line(table: Table, seed: np.uint64) -> int:
    """The line where a seed's search begins."""
    return signed(((seed >> np.uint64(32)) * np.uint64(len(table.words) // LINE_WORDS)) >> np.uint64(32)) * LINE_WORDS


@helper
def prefetch_line(table: Table, seed: np.uint64) -> None:
    prefetch(table.words, home_line(table, seed))


@helper
def next_line(table: Table, line: int) -> int:
    return line + LINE_WORDS if line + LINE_WORDS < len(table.words) else 0


@helper
def _tag(seed: np.uint64) -> int:
    return max(signed(seed) & 0xFFFE, 2) | signed(seed) & 1


@helper
def _spill_bit(seed: np.uint64) -> int:
    return 1 << (signed(seed) >> 16 & 31)


@helper
def _slots_with(table: Table, line: int, tag: int) -> np.uint64:
    return sixteen_equal_to(table.tags, 2 * line, tag) & first_bits(SLOTS)


@helper
def slots_of(table: Table, line: int, seed: np.uint64) -> np.uint64:
    """A mask of the line's slots that hold the seed, on either strand."""
    return _slots_with(table, line, _tag(seed)) | _slots_with(table, line, _tag(seed) ^ 1)


@helper
def goes_on(table: Table, line: int, seed: np.uint64) -> bool:
    """Whether the next line may hold the seed too."""
    return table.words[np.uint64(line + _SPILL_WORD)] & _spill_bit(seed) != 0


@helper
def cell_in(table: Table, line: int, slot: int) -> int:
    return signed(table.words[np.uint64(line + _FIRST_CELL_WORD + slot)])


@helper
def is_reversed_in(table: Table, line: int, slot: int, seed: np.uint64) -> int:
    """1 if the slot holds the seed's reverse complement, else 0."""
    return (table.tags[np.uint64(2 * line + slot)] ^ signed(seed)) & 1


@helper
def count_places(table: Table, seed: np.uint64) -> int:
    line = home_line(table, seed)
    places = popcount(slots_of(table, line, seed))
    while goes_on(table, line, seed):
        line = next_line(table, line)
        places += popcount(slots_of(table, line, seed))
    return places


@kernel
def insert_seeds(table: Table, cells: Integers, hashes: Hashes, room: int) -> int:
    """Add seeds to the table, but for those that have MAX_PLACES already.

    At most `room` are added. Returns the room that is left, so 0 means that the table is too small.
    """
    for index in range(len(cells)):
        prefetch_line(table, hashes[np.uint64(min(index + LOOK_AHEAD, len(cells) - 1))])
        seed = hashes[index]
        line, places = home_line(table, seed), 0
        while room:
            places += popcount(slots_of(table, line, seed))
            if places >= MAX_PLACES:
                break
            free = _slots_with(table, line, 0)
            if free:
                slot = trailing_zeros(free)
                table.tags[np.uint64(2 * line + slot)] = _tag(seed)
                table.words[np.uint64(line + _FIRST_CELL_WORD + slot)] = cells[index]
                room -= 1
                break
            table.words[np.uint64(line + _SPILL_WORD)] |= _spill_bit(seed)
            line = next_line(table, line)
    return room
