"""Settling reads that clearly lie on the reference without a gap, and picking out those that need a closer look."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel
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
)
from metatrawl.profile.ranking_kernels import MAPQ_PER_EDIT, MAX_MAPQ, best_pair, best_single
from metatrawl.profile.target import Axis
from metatrawl.reads.batch import FIRST_MATE, SECOND_MATE, Bytes, Reads

CLEAR, UNMAPPED, DOUBTFUL = range(3)

_SEEDS_TO_DROP = 10
_SEEDS_PER_ALLOWED_EDIT = 0.8
"""Reads that would be counted hardly ever have a mismatch in every one of so many seeds that lie apart."""


@helper
def _is_plainly_clear(reads: Reads, reference: Bytes, read: int, key: int, edits: int, places: Places) -> bool:
    length = reads.lengths[read]
    if not looks_ungapped(reads.bases, read_offset(reads, read, key), reference, key >> 1, length, edits):
        return False
    return edits <= END_EDITS or not has_stronger_rival(places, key, length)


@helper
def _judge_closely(reads: Reads, axis: Axis, read: int, key: int, edits: int, places: Places, allowed: float) -> int:
    """Whether a read is clear at `key` after all, would be unmapped even with gaps, or needs aligning."""
    length = reads.lengths[read]
    if overhangs_anywhere(axis, places, length):
        return DOUBTFUL
    closest = edit_distance(reads, axis.bases, read, key) if edits <= length else edits
    for place in places:
        if closest <= allowed and _gap_would_pay(edits, closest):
            break
        if place["key"] != key:
            closest = min(closest, edit_distance(reads, axis.bases, read, place["key"]))
    if closest > allowed:
        return UNMAPPED
    return CLEAR if edits <= allowed and not _gap_would_pay(edits, closest) else DOUBTFUL


@helper
def _gap_would_pay(ungapped_edits: int, gapped_edits: int) -> bool:
    """A gap costs more than a mismatch, so it is not worth opening one to save a single edit."""
    return ungapped_edits > gapped_edits + 1


@helper
def _is_foreign(seeds: int, bases: int, counted_identity: float) -> bool:
    """Whether reads are not worth a second look when none of these seeds, which lie apart, is in the reference."""
    return seeds >= max(_SEEDS_TO_DROP, _SEEDS_PER_ALLOWED_EDIT * (1 - counted_identity - 1e-9) * bases)


@helper
def _settle_one(
    reads: Reads,
    axis: Axis,
    found: Found,
    number: int,
    first_look: bool,
    min_identity: float,
    records: Records,
    count: int,
) -> int:
    """Write the records of a read or pair after the first `count`. Returns how many, or -1 if it is doubtful."""
    first = found.reads[number]
    paired = reads.roles[first] == FIRST_MATE
    own = found.places[found.bounds[number] : found.bounds[number + 1]]
    mates = found.places[found.bounds[number + paired] : found.bounds[number + paired + 1]]
    key, edits, mate_key, mate_edits, lead = (
        best_pair(reads, axis.bases, first, own, mates) if paired else best_single(reads.name_hashes[first], own)
    )
    if first_look and edits + mate_edits >= found.seed_bounds[number + paired + 1] - found.seed_bounds[number]:
        return -1
    scaffold, end = scaffold_at(axis, (key if edits <= mate_edits else mate_key) >> 1), count
    for read in range(first, first + paired + 1):
        if read > first:
            key, edits, own = mate_key, mate_edits, mates
        allowed = allowed_edits(reads.lengths[read], min_identity)
        if edits <= allowed and _is_plainly_clear(reads, axis.bases, read, key, edits, own):
            verdict = CLEAR
        else:
            verdict = DOUBTFUL if first_look else _judge_closely(reads, axis, read, key, edits, own, allowed)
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
    reads: Reads,
    axis: Axis,
    found: Found,
    first_look: bool,
    identities: tuple[float, float],
    records: Records,
    count: int,
    doubtful: NDArray[np.bool_],
) -> int:
    """Write the records of clear reads after the first `count`, and return the new count. Flag the `doubtful` reads.

    A record's `span` is the read's length. `identities` are the least of a mapped read and of a counted one.

    At the `first_look`, only seeds that lie apart were looked up. A place that none of them found has a mismatch in
    each, so a place with fewer mismatches than there are seeds is sure to be the best.
    """
    for number in range(len(found.reads)):
        first = found.reads[number]
        if reads.roles[first] == SECOND_MATE:
            continue
        paired = reads.roles[first] == FIRST_MATE
        last = number + paired
        if found.bounds[number] == found.bounds[last + 1]:
            seeds = found.seed_bounds[last + 1] - found.seed_bounds[number]
            bases = reads.lengths[first] + paired * reads.lengths[first + paired]
            doubted = first_look and not _is_foreign(seeds, bases, identities[1])
        elif found.repeats[number] or found.repeats[last]:
            doubted = True
        else:
            written = _settle_one(reads, axis, found, number, first_look, identities[0], records, count)
            count, doubted = count + max(written, 0), written < 0
        doubtful[number] = doubtful[last] = doubted
    return count
