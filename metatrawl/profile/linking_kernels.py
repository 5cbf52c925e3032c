"""From the traces of fragments to the joint counts of a genome's variable sites."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import kernel, signed
from metatrawl.profile.totals_kernels import CellSet, Counts, cells_before
from metatrawl.profile.trace_kernels import EDGE, HEAD_WORDS, LONGEST_SPAN, MARK_BITS, Traces, read_head
from metatrawl.reads.batch import Bytes, Integers


class VariableSites(NamedTuple):
    """The variable cells of a genome that has `length` cells from `begin` on the target's axis.

    `bases` has the reference's base at each.
    """

    begin: int
    length: int
    cells: CellSet
    ranks: Integers
    bases: Bytes


class JointCounts(NamedTuple):
    """Site i is paired with the sites after it in the rows of `pairs` from `pair_rows[i]` up to `pair_rows[i + 1]`.

    `triple_rows` says likewise whether it has a row of `triples`, with the next two sites.
    """

    pair_rows: Integers
    pairs: Counts
    triple_rows: Integers
    triples: Counts


@kernel
def add_traces(traces: Traces, sites: VariableSites, joint: JointCounts) -> None:
    """Add each fragment of this genome to the joint counts of the sites that it shows."""
    shown: NDArray[np.uint8] = np.zeros(LONGEST_SPAN + 1, np.uint8)
    bases = np.zeros(LONGEST_SPAN + 1, np.uint8)
    pair_rows, pairs, triple_rows, triples = joint
    end = 0
    while end < len(traces):
        origin, words, span, sign = read_head(traces, end)
        origin, end = origin - sites.begin, end + words
        if not 0 <= origin <= sites.length - span:
            continue
        first = cells_before(sites.cells, sites.ranks, origin)
        count = cells_before(sites.cells, sites.ranks, origin + span) - first
        if count < 2 or pair_rows[first] == pair_rows[first + count]:
            continue
        for site in range(count):
            shown[site], bases[site] = 0, sites.bases[first + site]
        for at in range(end - words + HEAD_WORDS, end):
            cell, kind = origin + (signed(traces[at]) >> MARK_BITS), signed(traces[at]) & 7
            site = cells_before(sites.cells, sites.ranks, cell) - first
            if kind == EDGE:
                shown[site] ^= 1
            elif sites.cells[cell >> 6] >> np.uint64(cell & 63) & np.uint64(1):
                bases[site] = kind
        for site in range(1, count):  # from edges to what lies between them
            shown[site] ^= shown[site - 1]
        for site in range(count - 1):
            if not shown[site]:
                continue
            row, triple = pair_rows[first + site], triple_rows[first + site]
            for step in range(1, min(count - site, pair_rows[first + site + 1] - row + 1)):
                if shown[site + step]:
                    pairs[row + step - 1, bases[site], bases[site + step]] += sign
            if triple < triple_rows[first + site + 1] and site + 2 < count and shown[site + 1] and shown[site + 2]:
                triples[triple, bases[site], bases[site + 1], bases[site + 2]] += sign
