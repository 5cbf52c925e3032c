"""Filling the records of alignments, and following their CIGAR steps to compare each read with the reference."""

import numpy as np

from metatrawl.kernels.jit import helper, kernel, signed
from metatrawl.profile.alignments import (
    DELETION,
    EQUAL,
    HARD_CLIP,
    INSERTION,
    MATCH,
    PAIRED,
    PROPER_PAIR,
    REVERSE,
    SECOND,
    SKIP,
    SOFT_CLIP,
    Alignments,
    Records,
)
from metatrawl.profile.target import Axis
from metatrawl.reads.batch import SECOND_MATE, SINGLE, Bytes, Integers, Reads
from metatrawl.reads.batch_kernels import mismatches, strand_offset


@helper
def is_aligned(operation: int) -> bool:
    """Whether a CIGAR operation lays bases of the read on bases of the reference."""
    return operation == MATCH or operation >= EQUAL


@helper
def cells_spanned(step: int) -> int:
    """How far a CIGAR step moves along the reference."""
    return step >> 4 if is_aligned(step & 15) or step & 15 == DELETION or step & 15 == SKIP else 0


@helper
def bases_used(step: int) -> int:
    """How far a CIGAR step moves along the read."""
    return step >> 4 if is_aligned(step & 15) or step & 15 == INSERTION or step & 15 == SOFT_CLIP else 0


@helper
def measure_record(alignments: Alignments, axis: Axis, record: np.void) -> None:
    """Set `edits` and `span` over the whole read, so that clipping cannot make a foreign read look close.

    Clipped bases are laid beside the reference without gaps; those that hang over the scaffold's end are left out.
    """
    bases = alignments.bases
    cell, at, edits, span = record["start"], record["offset"], 0, 0
    for index in range(record["cigar_begin"], record["cigar_end"] if at >= 0 else 0):
        step = signed(alignments.cigars[index])
        operation, length = step & 15, step >> 4
        if is_aligned(operation):
            edits += mismatches(bases, at, axis.bases, cell, length)
            span += length
        elif operation in (INSERTION, DELETION):
            edits += length
            span += length if operation == INSERTION else 0
        elif operation in (SOFT_CLIP, HARD_CLIP):
            leading = cell == record["start"]
            room = cell - axis.starts[record["scaffold"]] if leading else axis.ends[record["scaffold"]] - cell
            inside = min(length, room)
            read_at, reference_at = (at + length - inside, cell - inside) if leading else (at, cell)
            edits += mismatches(bases, read_at, axis.bases, reference_at, inside) if bases_used(step) else inside
            span += inside
        cell += cells_spanned(step)
        at += bases_used(step)
    record["edits"], record["span"] = edits, span


@kernel
def measure_identity(alignments: Alignments, axis: Axis) -> None:
    """Set `edits` and `span` of all records."""
    for record in alignments.records:
        measure_record(alignments, axis, record)


@helper
def describe_read(records: Records, index: int, reads: Reads, read: int, reverse: bool) -> None:
    """Fill what a record says of the read itself. It has no mate until `link_mates` gives it one."""
    record, second = records[index], reads.roles[read] == SECOND_MATE
    record["offset"] = strand_offset(reads.size, reads.starts[read], reads.lengths[read], reverse)
    record["name_hash"] = reads.name_hashes[read - second]
    record["flags"] = PAIRED * (reads.roles[read] != SINGLE) | REVERSE * reverse | SECOND * second
    record["mate"], record["mate_on_scaffold"] = -1, False


@helper
def link_mates(records: Records, first: int, facing: bool) -> None:
    """Note that the record `first` and the next are mates. If they are `facing`, they are a proper pair."""
    for index in range(first, first + 2):
        records[index]["mate_on_scaffold"] = records[first]["scaffold"] == records[first + 1]["scaffold"]
        if facing:
            records[index]["flags"] |= PROPER_PAIR
            records[index]["mate"] = 2 * first + 1 - index


@kernel
def longest_matches(alignments: Alignments, reference: Bytes, chosen: Integers) -> Integers:
    """For each of the chosen records, the longest run of bases that equal the reference's."""
    longest = np.zeros(len(chosen), np.int64)
    for number in range(len(chosen)):
        record = alignments.records[chosen[number]]
        cell, at = record["start"], record["offset"]
        for index in range(record["cigar_begin"], record["cigar_end"]):
            step, run = signed(alignments.cigars[index]), 0
            for done in range(step >> 4 if is_aligned(step & 15) else 0):
                run = (run + 1) * (alignments.bases[at + done] == reference[cell + done])
                longest[number] = max(longest[number], run)
            cell += cells_spanned(step)
            at += bases_used(step)
    return longest
