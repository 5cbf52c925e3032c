"""Choosing the best ungapped place of a read or a pair. A read with no place gets more edits than it has bases."""

import numpy as np

from metatrawl.kernels.jit import helper, signed, trailing_zeros
from metatrawl.kernels.simd import WIDTH, first_bits, prefetch, without_lowest_bit
from metatrawl.profile.pairing import MAX_FRAGMENT, first_facing_start, is_proper_fragment
from metatrawl.profile.place_kernels import Places, read_offset
from metatrawl.reads.batch import Bytes, Reads
from metatrawl.reads.batch_kernels import mismatches, occurrences

MAPQ_PER_EDIT, MAX_MAPQ = 10, 60
_ANCHOR_BASES_PER_EDIT = 8
_PROBE, _PROBE_START = 10, 6
_BASES_PER_SEED = 30
"""A read has a seed in so many bases, so it has a mismatch in as many at a place that its seeds did not give."""
NO_PLACE = 1 << 14
_TIE_BITS = 24

faces_within_reach = helper(is_proper_fragment)
_first_facing_start = helper(first_facing_start)


@helper
def _face_each_other(key: int, length: int, mate_key: int, mate_length: int) -> bool:
    """Whether the places of two mates make a proper pair.

    A key is a start times two, plus one on the reverse strand.
    """
    forward, reverse, reverse_length = (mate_key, key, length) if key & 1 else (key, mate_key, mate_length)
    on_opposite_strands = ((key ^ mate_key) & 1) > 0
    return on_opposite_strands and faces_within_reach(forward >> 1, (reverse >> 1) + reverse_length)


@helper
def search_beside(reads: Reads, reference: Bytes, read: int, mate_key: int, mate_length: int) -> tuple[int, int]:
    """Find the best place that faces the mate, and its edits. A divergent read may have no seed of its own."""
    length, reverse = reads.lengths[read], 1 - (mate_key & 1)
    at = read_offset(reads, read, reverse)
    begin = _first_facing_start(mate_key >> 1, mate_length, reverse == 0, length)
    best_key, best_edits = 0, NO_PLACE
    for done in range(0, MAX_FRAGMENT + length, WIDTH):
        prefetch(reference, begin + done)
    for done in range(0, MAX_FRAGMENT, WIDTH):
        found = np.uint64(0)
        for probe in range(0, length - _PROBE + 1, max(_PROBE, length // 8)):
            if occurrences(reference, begin + done + probe, reads.bases, at + probe, _PROBE_START):
                found |= occurrences(reference, begin + done + probe, reads.bases, at + probe, _PROBE)
        found &= first_bits(MAX_FRAGMENT - done)
        while found:
            cell = begin + done + trailing_zeros(found)
            edits = mismatches(reads.bases, at, reference, cell, length)
            if edits < best_edits:
                best_key, best_edits = 2 * cell + reverse, edits
            found = without_lowest_bit(found)
    return best_key, best_edits


@helper
def tie_break(key: int, name_hash: int) -> int:
    """A hash that spreads the reads of a repeat evenly over its copies, and the same way in every run."""
    mixed = (np.uint64(key) + (np.uint64(name_hash) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return signed(mixed >> np.uint64(64 - _TIE_BITS))


@helper
def rank_of(edits: int, tie: int) -> int:
    """One number that orders places by their edits, and equal ones by the tie-break. The lowest is the best."""
    return (edits << _TIE_BITS) + tie


@helper
def edits_of(rank: int) -> int:
    return rank >> _TIE_BITS


@helper
def _can_anchor(edits: int, length: int, best_pair_edits: int) -> bool:
    """Whether a place is worth seeking a mate for: it fits its read, and could still lower the best pair's MAPQ."""
    return edits * _ANCHOR_BASES_PER_EDIT <= length and edits <= best_pair_edits + MAX_MAPQ // MAPQ_PER_EDIT


@helper
def best_pair(reads: Reads, reference: Bytes, read: int, own: Places, mates: Places) -> tuple[int, int, int, int, int]:
    """Choose the places of two mates.

    Returns the key and edits of each, and by how many edits the next best pair is worse.
    """
    length, mate_length = reads.lengths[read], reads.lengths[read + 1]
    best, best_rank, runner_up = (0, NO_PLACE, 0, NO_PLACE), rank_of(2 * NO_PLACE, 0), 2 * NO_PLACE
    count = len(own) + len(mates)
    # Searching is slow, so it waits until the listed pairs have shown which places could still matter.
    for turn in range(2 * count):
        searching, index = turn >= count, turn - count * (turn >= count)
        is_own = index < len(own)
        place = own[index] if is_own else mates[index - len(own)]
        key, edits = place["key"], signed(place["edits"])
        anchor_length, other_length = (length, mate_length) if is_own else (mate_length, length)
        if not _can_anchor(edits, anchor_length, best[1] + best[3] - searching * (other_length // _BASES_PER_SEED)):
            continue
        other_key, other_edits = 0, NO_PLACE
        for other in mates if is_own else own:
            if other["edits"] < other_edits and _face_each_other(key, anchor_length, other["key"], other_length):
                other_key, other_edits = other["key"], signed(other["edits"])
        if searching != (other_edits == NO_PLACE):
            continue
        if searching:
            other_key, other_edits = search_beside(reads, reference, read + is_own, key, anchor_length)
        pair = (key, edits, other_key, other_edits) if is_own else (other_key, other_edits, key, edits)
        if pair[0] == best[0] and pair[2] == best[2]:
            continue
        rank = rank_of(edits + other_edits, tie_break(pair[0] + pair[2], reads.name_hashes[read]))
        runner_up = min(runner_up, edits_of(max(rank, best_rank)))
        if rank < best_rank:
            best, best_rank = pair, rank
    return best[0], best[1], best[2], best[3], runner_up - best[1] - best[3]


@helper
def best_single(name_hash: int, own: Places) -> tuple[int, int, int, int, int]:
    """Choose the place of a single read. Returns what `best_pair` does, with a mate that has no edits."""
    key, best_rank, runner_up = 0, rank_of(NO_PLACE, 0), NO_PLACE
    for place in own:
        rank = rank_of(signed(place["edits"]), tie_break(place["key"], name_hash))
        runner_up = min(runner_up, edits_of(max(rank, best_rank)))
        if rank < best_rank:
            key, best_rank = place["key"], rank
    return key, edits_of(best_rank), key, 0, runner_up - edits_of(best_rank)
