"""Settling the doubtful reads and pairs: choosing among their fits, and writing their records."""

import numpy as np

from metatrawl.kernels.jit import helper, kernel, signed
from metatrawl.profile.alignment_kernels import describe_read, link_mates, measure_record
from metatrawl.profile.alignments import Alignments
from metatrawl.profile.band_kernels import MISMATCH_COST
from metatrawl.profile.fit_kernels import Fits, add_fit, fit_places
from metatrawl.profile.pairing import FACING_BONUS
from metatrawl.profile.place_kernels import Found, allowed_edits
from metatrawl.profile.ranking_kernels import (
    MAPQ_PER_EDIT,
    MAX_MAPQ,
    NO_PLACE,
    edits_of,
    faces_within_reach,
    rank_of,
    search_beside,
    tie_break,
)
from metatrawl.profile.target import Axis
from metatrawl.reads.batch import FIRST_MATE, Integers, Reads

_SURE_LEAD = MISMATCH_COST * MAX_MAPQ // MAPQ_PER_EDIT
"""A rival that costs this much more no longer lowers the mapping quality."""


@helper
def _face_each_other(one: np.void, other: np.void) -> bool:
    reverse = one["first_key"] & 1
    if one["scaffold"] != other["scaffold"] or reverse == other["first_key"] & 1:
        return False
    return faces_within_reach(other["start"], one["end"]) if reverse else faces_within_reach(one["start"], other["end"])


@helper
def _best_alone(room: Fits, side: int, name_hash: int) -> tuple[int, int, int]:
    """A read's best fit, or -1; its cost; and by how much the next best is worse."""
    best, best_rank, runner_up = -1, rank_of(NO_PLACE, 0), NO_PLACE
    for index, fit in enumerate(room.fits[side, : room.counts[side]]):
        rank = rank_of(fit["cost"], tie_break(fit["first_key"], name_hash))
        runner_up = min(runner_up, edits_of(max(rank, best_rank)))
        if rank < best_rank:
            best, best_rank = index, rank
    return best, edits_of(best_rank), runner_up - edits_of(best_rank)


@helper
def _best_facing(room: Fits, name_hash: int) -> tuple[int, int, int, int]:
    """The two fits that make the best proper pair, or -1; their cost; and by how much the next best pair is worse."""
    best, best_mate, best_rank, runner_up = -1, -1, rank_of(NO_PLACE, 0), NO_PLACE
    for index, fit in enumerate(room.fits[0, : room.counts[0]]):
        for mate_index, mate in enumerate(room.fits[1, : room.counts[1]]):
            if _face_each_other(fit, mate):
                rank = rank_of(fit["cost"] + mate["cost"], tie_break(fit["first_key"] + mate["first_key"], name_hash))
                runner_up = min(runner_up, edits_of(max(rank, best_rank)))
                if rank < best_rank:
                    best, best_mate, best_rank = index, mate_index, rank
    return best, best_mate, edits_of(best_rank), runner_up - edits_of(best_rank)


@helper
def _rescue_mates(reads: Reads, axis: Axis, found: Found, first: int, min_identity: float, room: Fits) -> None:
    """Seek each mate beside the other's good fits, where it has no fit yet or its places are not all known."""
    own_fits = room.counts[0], room.counts[1]
    for side in range(2):
        other, least_cost = 1 - side, _best_alone(room, side, 0)[1]
        allowed = allowed_edits(reads.lengths[first + other], min_identity)
        for anchor in room.fits[side, : own_fits[side]]:
            is_faced = False
            for fit in room.fits[other, : room.counts[other]]:
                is_faced |= _face_each_other(anchor, fit)
            if anchor["cost"] >= least_cost + _SURE_LEAD or (is_faced and not found.repeats[first + other]):
                continue
            outer_key = anchor["last_key"] if anchor["first_key"] & 1 else anchor["first_key"]
            key, edits = search_beside(reads, axis.bases, first + other, outer_key, reads.lengths[first + side])
            if edits < NO_PLACE:
                add_fit(reads, axis, first + other, key, anchor["scaffold"], signed(0), allowed, room, other)


@helper
def _is_unrivalled(found: Found, read: int, fit: np.void) -> bool:
    """Whether the places that could be as good as a fit are known. They are not if only a repeat's seeds gave it."""
    has_votes = False
    for place in found.places[found.bounds[read] : found.bounds[read + 1]]:
        has_votes |= place["votes"] > 0 and (place["key"] == fit["first_key"] or place["key"] == fit["last_key"])
    return has_votes or not found.repeats[read]


@helper
def _choose(found: Found, first: int, name_hash: int, room: Fits) -> tuple[tuple[int, int], tuple[int, int], bool]:
    """Each mate's fit or -1, the lead of each over its rivals, and whether they are a proper pair."""
    one, cost, lead = _best_alone(room, 0, name_hash)
    two, mate_cost, mate_lead = _best_alone(room, 1, name_hash)
    facing_one, facing_two, facing_cost, facing_lead = _best_facing(room, name_hash)
    facing = facing_one >= 0 and facing_cost < cost + mate_cost + FACING_BONUS
    if facing:
        one, two = facing_one, facing_two
    sure = one >= 0 and _is_unrivalled(found, first, room.fits[0, one])
    mate_sure = two >= 0 and _is_unrivalled(found, first + 1, room.fits[1, two])
    if facing:
        lead = mate_lead = facing_lead
        sure = mate_sure = sure or mate_sure
    return (one, two), (lead * sure, mate_lead * mate_sure), facing


@kernel
def settle_doubtful(
    reads: Reads,
    axis: Axis,
    found: Found,
    doubtful: Integers,
    min_identity: float,
    room: Fits,
    alignments: Alignments,
    count: int,
) -> tuple[int, int]:
    """Align the singles and pairs that begin at `doubtful`, and write their records after the first `count`.

    Those have one CIGAR step each. Returns the new numbers of records and of steps.
    """
    records, steps = alignments.records, count
    for first in doubtful:
        sides = 1 + (reads.roles[first] == FIRST_MATE)
        room.counts[1] = 0
        for side in range(sides):
            allowed = allowed_edits(reads.lengths[first + side], min_identity)
            places = found.places[found.bounds[first + side] : found.bounds[first + side + 1]]
            fit_places(reads, axis, first + side, places, allowed, room, side)
        if sides == 2:
            _rescue_mates(reads, axis, found, first, min_identity, room)
        chosen, leads, facing = _choose(found, first, reads.name_hashes[first], room)
        first_record = count
        for side in range(sides):
            if chosen[side] < 0:
                continue
            fit, record = room.fits[side, chosen[side]], records[count]
            describe_read(records, count, reads, first + side, fit["first_key"] & 1 > 0)
            record["start"], record["scaffold"] = fit["start"], fit["scaffold"]
            record["mapq"] = min(MAX_MAPQ, MAPQ_PER_EDIT * leads[side] // MISMATCH_COST)
            record["cigar_begin"], record["cigar_end"] = steps, steps + fit["steps"]
            for index in range(fit["steps"]):
                alignments.cigars[steps + index] = room.steps[side, chosen[side], index]
            measure_record(alignments, axis, record)
            if record["edits"] <= allowed_edits(record["span"], min_identity):
                count, steps = count + 1, steps + fit["steps"]
        if count - first_record == 2:
            link_mates(records, first_record, facing)
    return count, steps
