"""Aligning a read with gaps and clips, within a band of 32 diagonals.

The score is 1 for a match, -2 for a mismatch and -(4 + length) for a gap, and an end is clipped only if that gains more
than 10. The kernels count in costs, which are what an alignment falls short of a perfect one. So each base of the read
that is not matched also costs the 1 that it would have scored.
"""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, signed, trailing_zeros
from metatrawl.kernels.lanes import (
    LANES,
    from_next_lane,
    lane_numbers,
    least,
    lesser,
    minus,
    plus,
    running_minimum,
    spread,
    store_lanes,
    where,
)
from metatrawl.kernels.simd import first_bits, thirty_two_equal_to
from metatrawl.profile.alignments import DELETION, INSERTION, MATCH, SOFT_CLIP
from metatrawl.reads.batch import Bytes

MISMATCH_COST, GAP_COST, INSERTED_BASE_COST, CLIP_COST = 3, 4, 2, 10
"""A deleted base costs 1, and so does a base that is clipped or hangs over the scaffold's end."""
_UNREACHED = 1 << 14

Costs = NDArray[np.int16]
"""At `row * LANES + lane`: the least cost up to the read's base `row`, if that lies on the diagonal `lane`."""
Steps = NDArray[np.uint32]


@helper
def _cost_to_begin(row: int) -> int:
    return row + CLIP_COST if row else 0


@helper
def _fill_costs(read: Bytes, reference: Bytes, origin: int, low: int, high: int, costs: Costs) -> tuple[int, int, int]:
    """Fill `costs`. Returns the best alignment's cost, and the row and lane of its last base."""
    before, inserted, clipped = spread(0), spread(_UNREACHED), spread(_UNREACHED)
    here, last = before, len(read) - 1
    for row in range(len(read)):
        cell = origin + row
        on_scaffold = first_bits(max(0, high - cell)) & ~first_bits(max(0, low - cell))
        own = where(thirty_two_equal_to(reference, cell, read[row]), spread(0), spread(MISMATCH_COST))
        here = plus(before, where(on_scaffold, own, spread(1)))
        store_lanes(costs, row * LANES, here)
        clipped = lesser(clipped, plus(here, spread(last - row + CLIP_COST)))
        # The cheapest way to each diagonal of the next row: straight on, after a gap, or by clipping all so far.
        deleted = plus(running_minimum(minus(here, lane_numbers())), plus(lane_numbers(), spread(GAP_COST)))
        before = lesser(deleted, lesser(here, lesser(inserted, spread(_cost_to_begin(row + 1)))))
        inserted = from_next_lane(lesser(inserted, plus(here, spread(GAP_COST))), spread(_UNREACHED))
        inserted = plus(inserted, spread(INSERTED_BASE_COST))
    cost, row = min(least(here), least(clipped)), last
    lanes = thirty_two_equal_to(costs, row * LANES, cost)
    while not lanes:
        row -= 1
        lanes = thirty_two_equal_to(costs, row * LANES, cost - (last - row + CLIP_COST))
    return cost, row, trailing_zeros(lanes)


@helper
def _gap_before(costs: Costs, row: int, lane: int, cost: int) -> int:
    """The gap that leads here at this cost: a deletion's length, minus an insertion's, or 0 if none does."""
    for length in range(1, LANES):
        if length <= lane and costs[(row - 1) * LANES + lane - length] + GAP_COST + length == cost:
            return length
        if length < row and lane + length < LANES:
            opened = costs[(row - 1 - length) * LANES + lane + length]
            if opened + GAP_COST + INSERTED_BASE_COST * length == cost:
                return -length
    return 0


@helper
def align_in_band(
    read: Bytes, reference: Bytes, origin: int, low: int, high: int, costs: Costs, steps: Steps
) -> tuple[int, int, int, int]:
    """Align a read to the scaffold from cell `low` to before `high`. The band's first diagonal begins at `origin`.

    Gaps go as far left as they can. The CIGAR steps are written to `steps`, with a clip at each end, if only of no
    bases. Returns the cost, the first aligned cell, the cell after the last, and the number of steps, which is 0 if no
    base lies on the scaffold.
    """
    cost, row, lane = _fill_costs(read, reference, origin, low, high, costs)
    start = end = count = gap = first_row = 0
    while row >= 0:  # one stretch without gaps at a time, from the last to the first
        stretch_end, diagonal = row + 1, origin + lane
        while True:
            cell = diagonal + row
            own = MISMATCH_COST * (read[np.uint64(row)] != reference[np.uint64(cell)]) if low <= cell < high else 1
            before = costs[np.uint64(row * LANES + lane)] - own
            if not row or costs[np.uint64((row - 1) * LANES + lane)] != before:
                break
            row -= 1
        inside_from, inside_to = max(row, low - diagonal), min(stretch_end, high - diagonal)
        if inside_from < inside_to:
            if count:
                steps[count] = gap << 4 | DELETION if gap > 0 else -gap << 4 | INSERTION
            else:
                steps[0], end = (len(read) - inside_to) << 4 | SOFT_CLIP, diagonal + inside_to
            steps[count + 1] = (inside_to - inside_from) << 4 | MATCH
            start, first_row, count = diagonal + inside_from, inside_from, count + 2
        gap = _gap_before(costs, row, lane, signed(before)) if row else 0
        row, lane = row - 1 + min(gap, 0) if gap else -1, lane - gap
    steps[count] = first_row << 4 | SOFT_CLIP
    for index in range((count + 1) // 2):
        steps[index], steps[count - index] = steps[count - index], steps[index]
    return cost, start, end, count + 1 if count else 0
