"""Bytes of which nearly all have one of four values, as two bits each. Arrays of bytes are followed by slack.

Each 64 bytes become two words: the low bits of their values' places among the four `levels`, and the high bits.
"""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import kernel, trailing_zeros
from metatrawl.kernels.masked import set_cells
from metatrawl.kernels.simd import WIDTH, equal_to, first_bits, without_lowest_bit
from metatrawl.reads.batch import Bytes

Words = NDArray[np.uint64]


@kernel
def pack(values: Bytes, size: int, levels: Bytes, words: Words, others: NDArray[np.uint32]) -> int:
    """Fill `words`, and list in `others` where other values are. Returns how many, or -1 if they do not fit."""
    count = 0
    for at in range(0, size, WIDTH):
        one, two = equal_to(values, at, levels[1]), equal_to(values, at, levels[2])
        three = equal_to(values, at, levels[3])
        words[2 * at // WIDTH], words[2 * at // WIDTH + 1] = one | three, two | three
        rest = ~(equal_to(values, at, levels[0]) | one | two | three) & first_bits(size - at)
        while rest:
            if count == len(others):
                return -1
            others[count] = at + trailing_zeros(rest)
            count += 1
            rest = without_lowest_bit(rest)
    return count


@kernel
def unpack(words: Words, levels: Bytes, values: Bytes) -> None:
    zero, one, two, three = levels[0], levels[1], levels[2], levels[3]
    for index in range(len(words) // 2):
        low, high, at = words[2 * index], words[2 * index + 1], index * WIDTH
        set_cells(values, at, ~np.uint64(0), zero)
        set_cells(values, at, low, one)
        set_cells(values, at, high, two)
        set_cells(values, at, low & high, three)
