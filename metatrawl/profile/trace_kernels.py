"""A fragment's *trace*: enough to tell its base at any cell, once it is known which cells matter.

A trace is a run of 16-bit words. Its head has the fragment's first cell, in two words; the trace's number of words; and
twice the number of cells that it spans, plus one if it subtracts. Each further word is a mark: a cell's distance from
the first times 8, plus a base that differs from the reference, or plus EDGE where counted bases begin or end. Mates
share a trace, and no cell is counted in both.
"""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed
from metatrawl.reads.batch import Integers

Traces = NDArray[np.uint16]

HEAD_WORDS = 4
MARK_BITS = 3
EDGE = 4
LONGEST_SPAN = (1 << 16 - MARK_BITS) - 1


@helper
def close_trace(traces: Traces, head: int, end: int, origin: int, span: int, subtracts: int) -> int:
    """Write the head of the trace whose marks go up to `end`, and return where the next trace begins.

    One without marks is dropped, as is one that is too long, which takes a gap of thousands of bases.
    """
    traces[head], traces[head + 1] = origin & 0xFFFF, origin >> 16
    traces[head + 2], traces[head + 3] = end - head, span << 1 | subtracts
    return end if end > head + HEAD_WORDS and span <= LONGEST_SPAN else head


@helper
def read_head(traces: Traces, head: int) -> tuple[int, int, int, int]:
    """A trace's first cell, its number of words, its span, and 1 or -1."""
    last = signed(traces[head + 3])
    return (
        signed(traces[head]) | signed(traces[head + 1]) << 16,
        signed(traces[head + 2]),
        last >> 1,
        1 - 2 * (last & 1),
    )


@kernel
def group_traces(part_bits: int, traces: Traces, grouped: Traces, bounds: Integers) -> None:
    """A counting sort of whole traces, by their first cell without its lowest `part_bits`."""
    head = 0
    while head < len(traces):
        origin, words, _, _ = read_head(traces, head)
        bounds[(origin >> part_bits) + 1] += words
        head += words
    next_place = np.empty_like(bounds)
    for part in range(len(bounds) - 1):
        next_place[part] = bounds[part]
        bounds[part + 1] += bounds[part]
    head = 0
    while head < len(traces):
        origin, words, _, _ = read_head(traces, head)
        place = next_place[origin >> part_bits]
        for word in range(words):
            grouped[np.uint64(place + word)] = traces[np.uint64(head + word)]
        next_place[origin >> part_bits] += words
        head += words
