"""Settling reads that clearly lie on the reference without a gap, and picking out those that need a closer look."""

from metatrawl.kernels.jit import helper, kernel, signed
from metatrawl.profile.alignment_kernels import describe_read, link_mates
from metatrawl.profile.alignments import Records
from metatrawl.profile.place_kernels import (
    END_EDITS,
    Found,
    Places,
    allowed_edits,
    edit_distance,
    has_stronger_rival,
    lies_within,
    looks_ungapped,
    overhangs_anywhere,
    read_offset,
    scaffold_at,
    shows_no_gap,
)
from metatrawl.profile.ranking_kernels import MAPQ_PER_EDIT, MAX_MAPQ, best_pair, best_single
from metatrawl.profile.target import Axis
from metatrawl.reads.batch import FIRST_MATE, SECOND_MATE, Bytes, Integers, Reads

CLEAR, UNMAPPED, DOUBTFUL = range(3)


@helper
def _is_plainly_clear(reads: Reads, reference: Bytes, read: int, key: int, edits: int, places: Places) -> bool:
    length = reads.lengths[read]
    if not looks_ungapped(reads.bases, read_offset(reads, read, key), reference, key >> 1, length, edits):
        return False
    return edits <= END_EDITS or not has_stronger_rival(places, key, length)


@helper
def _edits_with_gaps(reads: Reads, reference: Bytes, read: int, key: int, edits: int) -> int:
    """The edits that are left at a place if gaps are allowed. Without gaps, there are `edits`."""
    length = reads.lengths[read]
    if edits > length or shows_no_gap(reads.bases, read_offset(reads, read, key), reference, key >> 1, length):
        return edits
    return edit_distance(reads, reference, read, key)


@helper
def _judge_closely(reads: Reads, axis: Axis, read: int, key: int, edits: int, places: Places, allowed: float) -> int:
    """Whether a read is clear at `key` after all, would be unmapped even with gaps, or needs aligning."""
    if overhangs_anywhere(axis, places, reads.lengths[read]):
        return DOUBTFUL
    closest = _edits_with_gaps(reads, axis.bases, read, key, edits)
    for place in places:
        if closest <= allowed and _gap_would_pay(edits, closest):
            break
        if place["key"] != key:
            closest = min(closest, _edits_with_gaps(reads, axis.bases, read, place["key"], signed(place["edits"])))
    if closest > allowed:
        return UNMAPPED
    return CLEAR if edits <= allowed and not _gap_would_pay(edits, closest) else DOUBTFUL


@helper
def _gap_would_pay(ungapped_edits: int, gapped_edits: int) -> bool:
    """A gap costs more than a mismatch, so it is not worth opening one to save a single edit."""
    return ungapped_edits > gapped_edits + 1


@helper
def _settle_one(
    reads: Reads, axis: Axis, found: Found, first: int, min_identity: float, records: Records, count: int
) -> int:
    """Write the records of a read or pair after the first `count`. Returns how many, or -1 if it is doubtful."""
    paired = reads.roles[first] == FIRST_MATE
    if found.bounds[first] == found.bounds[first + paired + 1]:
        return 0
    if found.repeats[first] or found.repeats[first + paired]:
        return -1
    own = found.places[found.bounds[first] : found.bounds[first + 1]]
    mates = found.places[found.bounds[first + paired] : found.bounds[first + paired + 1]]
    key, edits, mate_key, mate_edits, lead = (
        best_pair(reads, axis.bases, first, own, mates) if paired else best_single(reads.name_hashes[first], own)
    )
    scaffold, end = scaffold_at(axis, (key if edits <= mate_edits else mate_key) >> 1), count
    for read in range(first, first + paired + 1):
        if read > first:
            key, edits, own = mate_key, mate_edits, mates
        allowed = allowed_edits(reads.lengths[read], min_identity)
        if edits <= allowed and _is_plainly_clear(reads, axis.bases, read, key, edits, own):
            verdict = CLEAR
        else:
            verdict = _judge_closely(reads, axis, read, key, edits, own, allowed)
        if verdict == UNMAPPED:
            continue
        if verdict == DOUBTFUL or not lies_within(axis, scaffold, key, reads.lengths[read]):
            return -1
        describe_read(records, end, reads, read, key & 1 > 0)
        record = records[end]
        record["start"], record["scaffold"] = key >> 1, scaffold
        record["cigar_begin"], record["cigar_end"] = end, end + 1
        record["edits"], record["span"] = edits, reads.lengths[read]
        record["mapq"] = min(MAX_MAPQ, MAPQ_PER_EDIT * lead)
        end += 1
    if end - count == 2:
        link_mates(records, count, True)
    return end - count


@kernel
def settle(
    reads: Reads, axis: Axis, found: Found, min_identity: float, records: Records, doubtful: Integers
) -> tuple[int, int]:
    """Write the records of clear reads, and list the first read of each doubtful pair or single.

    A record's `span` is the read's length. Returns the number of each.
    """
    count = doubts = 0
    for first in range(len(reads.starts)):
        if reads.roles[first] != SECOND_MATE:
            written = _settle_one(reads, axis, found, first, min_identity, records, count)
            doubtful[doubts] = first
            count, doubts = count + max(written, 0), doubts + (written < 0)
    return count, doubts
