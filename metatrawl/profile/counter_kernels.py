"""Alignments to steps in depth, and to events.

Each cell of the axis has one signed byte: its step in depth from the cell before. All else is rare, and is listed as
events: a base that differs from the reference, the start of a read, and the carry of a byte that wrapped around, so
that depth has no limit. An event is its cell times 16, plus twice its kind, plus one if it subtracts.

The same pass leaves a trace of each fragment, for linkage. `trace_kernels` says what that is.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.atomic import add_atomically
from metatrawl.kernels.jit import helper, kernel, signed, trailing_zeros
from metatrawl.kernels.simd import WIDTH, at_least, first_bits, prefetch, unequal, without_lowest_bit
from metatrawl.profile.alignment_kernels import bases_used, cells_spanned, is_aligned
from metatrawl.profile.alignments import ADDS_NO_BASES, DELETION, REVERSE, SECOND, Alignments
from metatrawl.profile.trace_kernels import EDGE, HEAD_WORDS, MARK_BITS, Traces, close_trace
from metatrawl.reads.batch import NO_CALL, Bytes, Integers

EVENT_BITS = 4
READ_START, CARRY = 4, 5
"""The kinds of event after 0 to 3, which are the bases."""

_RECORDS_AHEAD = 6


class BatchNotes(NamedTuple):
    """What counting a batch leaves besides the steps."""

    events: Integers
    traces: Traces

    @classmethod
    def room_for(cls, alignments: Alignments) -> Self:
        records = alignments.records
        most = 2 * int(records["span"].sum()) + len(alignments.cigars) + len(records)
        return cls(np.empty(most, np.int64), np.empty(most + HEAD_WORDS * len(records), np.uint16))


@helper
def _settle(bases: Bytes, qualities: Bytes, favoured: int, other: int) -> None:
    """Keep one of two mates' bases on the same cell, and set its quality, by the rules of samtools."""
    mine, theirs = signed(qualities[favoured]), signed(qualities[other])
    if bases[favoured] == bases[other]:
        qualities[favoured], bases[other] = min(mine + theirs, 200), NO_CALL
    elif mine >= theirs:
        qualities[favoured], bases[other] = int(0.8 * mine), NO_CALL
    else:
        qualities[other], bases[favoured] = int(0.8 * theirs), NO_CALL


@helper
def _merge_mates(alignments: Alignments, favoured: np.void, other: np.void) -> None:
    """Settle every cell that both mates span."""
    cigars, bases, qualities = alignments.cigars, alignments.bases, alignments.qualities
    cell, at = favoured["start"], favoured["offset"]
    for index in range(favoured["cigar_begin"], favoured["cigar_end"]):
        step = signed(cigars[index])
        other_cell, other_at = other["start"], other["offset"]
        for other_index in range(other["cigar_begin"], other["cigar_end"]):
            other_step = signed(cigars[other_index])
            end = min(cell + cells_spanned(step), other_cell + cells_spanned(other_step))
            for shared in range(max(cell, other_cell), end):
                mine, theirs = at + shared - cell, other_at + shared - other_cell
                if is_aligned(step & 15) and is_aligned(other_step & 15):
                    _settle(bases, qualities, mine, theirs)
                elif is_aligned(step & 15) and other_step & 15 == DELETION:
                    qualities[mine] = int(0.8 * qualities[mine])
                elif is_aligned(other_step & 15) and step & 15 == DELETION:
                    bases[theirs] = NO_CALL
            other_cell += cells_spanned(other_step)
            other_at += bases_used(other_step)
        cell += cells_spanned(step)
        at += bases_used(step)


@helper
def _is_favoured(one: np.void, two: np.void) -> bool:
    """Whether the first of two mates wins where they tie, as it would in samtools.

    samtools takes mates in sorted order, forward first at one start, and picks one by a bit of their name's hash.
    """
    one_is_reverse, two_is_reverse = (one["flags"] & REVERSE) > 0, (two["flags"] & REVERSE) > 0
    in_order = 2 * one["start"] + one_is_reverse <= 2 * two["start"] + two_is_reverse
    return in_order == ((one["name_hash"] & 1) > 0)


@kernel
def merge_overlaps(alignments: Alignments, kept: NDArray[np.bool_]) -> None:
    """Where kept mates overlap, change their bases and qualities so that the fragment counts once."""
    records = alignments.records
    for index in range(len(records)):
        mate = records[index]["mate"]
        if mate > index and kept[index] and kept[mate]:
            favoured, other = (index, mate) if _is_favoured(records[index], records[mate]) else (mate, index)
            _merge_mates(alignments, records[favoured], records[other])


@helper
def _event(cell: int, kind: int, subtracts: int) -> int:
    return cell << EVENT_BITS | kind << 1 | subtracts


@helper
def _fetch(at: int, one: NDArray, other: NDArray) -> None:
    """Start to load a usual read's stretch of two arrays."""
    for line in range(4):
        prefetch(one, at + line * WIDTH)
        prefetch(other, at + line * WIDTH)


@helper
def _count_read(
    alignments: Alignments,
    record: np.void,
    reference: Bytes,
    min_baseq: int,
    subtract: int,
    steps: NDArray[np.int8],
    notes: BatchNotes,
    count: int,
    traced: int,
    origin: int,
) -> tuple[int, int, int]:
    """Count one read, after `count` events and `traced` words. Returns both numbers anew, and the read's end."""
    _, cigars, bases, qualities = alignments
    events, traces = notes
    cell, at = record["start"], record["offset"]
    for index in range(record["cigar_begin"], record["cigar_end"]):
        step = signed(cigars[index])
        length, previous = step >> 4, np.uint64(0)
        # One past the end, where the depth steps down.
        for done in range(0, length + 1 if is_aligned(step & 15) else 0, WIDTH):
            counted = at_least(qualities, at + done, min_baseq) & ~at_least(bases, at + done, 4)
            counted &= first_bits(length - done)
            edges = counted ^ ((counted << np.uint64(1)) | previous)
            previous = counted >> np.uint64(63)
            while edges:
                bit = trailing_zeros(edges)
                down = signed(counted >> np.uint64(bit) & np.uint64(1)) ^ 1 ^ subtract
                if add_atomically(steps, cell + done + bit, 1 - 2 * down) == 127 - 255 * down:
                    events[count] = _event(cell + done + bit, CARRY, down)
                    count += 1
                traces[traced] = (cell + done + bit - origin) << MARK_BITS | EDGE
                traced += 1
                edges = without_lowest_bit(edges)
            different = counted & unequal(bases, at + done, reference, cell + done)
            while different:
                bit = done + trailing_zeros(different)
                events[count] = _event(cell + bit, signed(bases[at + bit]), subtract)
                traces[traced] = (cell + bit - origin) << MARK_BITS | signed(bases[at + bit])
                count, traced = count + 1, traced + 1
                different = without_lowest_bit(different)
        cell += cells_spanned(step)
        at += bases_used(step)
    return count, traced, cell


@kernel
def count_reads(
    alignments: Alignments,
    kept: NDArray[np.bool_],
    reference: Bytes,
    min_baseq: int,
    subtract: int,
    steps: NDArray[np.int8],
    notes: BatchNotes,
) -> tuple[int, int]:
    """Add the kept reads to `steps` or, if `subtract` is 1, take them away. Threads may do so at once.

    Returns how many events, and how many words of traces, it has put into `notes`.
    """
    records, _, bases, qualities = alignments
    count = traced = 0
    for number in range(len(records)):
        _fetch(records[min(number + _RECORDS_AHEAD, len(records) - 1)]["start"], steps, reference)
        _fetch(records[min(number + _RECORDS_AHEAD // 2, len(records) - 1)]["offset"], bases, qualities)
        mate = signed(records[number]["mate"])
        if 0 <= mate < number:  # it was counted with its mate
            continue
        origin = end = min(records[number]["start"], records[max(mate, number)]["start"])
        head, traced = traced, traced + HEAD_WORDS
        for which in range(1 + (mate > number)):
            read = mate if which else number
            record = records[read]
            if kept[read] and not record["flags"] & SECOND:
                notes.events[count] = _event(record["start"], READ_START, subtract)
                count += 1
            if kept[read] and not record["flags"] & ADDS_NO_BASES and record["offset"] >= 0:
                count, traced, after = _count_read(
                    alignments, record, reference, min_baseq, subtract, steps, notes, count, traced, origin
                )
                end = max(end, after)
        traced = close_trace(notes.traces, head, traced, origin, end - origin, subtract)
    return count, traced
