"""Settling reads that clearly lie on the reference without a gap, and picking out those that need an aligner."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.jit import helper, kernel, signed, trailing_zeros
from metatrawl.profile.alignments import MAX_FRAGMENT, PAIRED, PROPER_PAIR, REVERSE, SECOND, Records
from metatrawl.profile.seeds import (
    LOOK_AHEAD,
    MAX_PLACES,
    SEED_LENGTH,
    SLOTS,
    Hashes,
    Table,
    home_line,
    next_line,
    slots_of,
)
from metatrawl.profile.target import Axis
from metatrawl.reads.batch import (
    FIRST_MATE,
    SECOND_MATE,
    Bytes,
    Integers,
    Reads,
    mismatches,
    occurrences,
    strand_offset,
)
from metatrawl.simd import WIDTH, first_bits, prefetch, without_lowest_bit

PLACE = np.dtype(
    [
        ("key", np.int64),  # the first cell times two, plus one on the reverse strand
        ("read", np.int32),
        ("votes", np.int16),  # seeds that agree on it
        ("edits", np.int16),
    ]
)
Places = NDArray[np.void]

MAX_PLACES_PER_READ = 48
BASES_PER_EDIT = 10
END_LENGTH, END_EDITS = 12, 2
"""More mismatches than this at an end suggest a gap or a clip there."""
MAPQ_PER_EDIT, MAX_MAPQ = 10, 60
_PROBE = 10
_NO_EDITS_KNOWN = 1 << 14


@kernel
def find_places(
    reads: Reads, cells: Integers, hashes: Hashes, table: Table, places: Places, bounds: Integers, repeats: Bytes
) -> None:
    """List where each read's seeds put it, in `places[bounds[read]:bounds[read + 1]]`.

    `repeats` marks reads with more places than can be listed.
    """
    count = index = 0
    for read in range(len(reads.starts)):
        start, last = reads.starts[read], reads.lengths[read] - SEED_LENGTH
        while index < len(cells) and cells[index] < start:
            index += 1
        first, repeated = count, False
        while index < len(cells) and cells[index] <= start + last:
            offset = cells[index] - start
            prefetch(table, home_line(table, hashes[np.uint64(min(index + LOOK_AHEAD, len(cells) - 1))]))
            seed = hashes[index]
            line, hits = home_line(table, seed), 0
            while True:
                slots = slots_of(table, line, seed)
                while slots:
                    slot = np.uint64(line + trailing_zeros(slots))
                    reverse = signed((table[slot] ^ seed) & np.uint64(1))
                    key = 2 * (signed(table[slot + np.uint64(SLOTS)]) - (last - offset if reverse else offset))
                    known = first
                    while known < count and places[np.uint64(known)]["key"] != key + reverse:
                        known += 1
                    if known < count:
                        places[np.uint64(known)]["votes"] += 1
                    elif count - first < MAX_PLACES_PER_READ:
                        places[count]["key"], places[count]["read"], places[count]["votes"] = key + reverse, read, 1
                        count += 1
                    else:
                        repeated = True
                    hits += 1
                    slots = without_lowest_bit(slots)
                if not table[np.uint64(line + SLOTS - 1)]:
                    break
                line = next_line(table, line)
            repeated |= hits >= MAX_PLACES
            index += 1
        bounds[read + 1], repeats[read] = count, repeated


@helper
def _read_offset(reads: Reads, read: int, key: int) -> int:
    return strand_offset(reads.size, reads.starts[read], reads.lengths[read], key & 1 > 0)


@kernel
def count_edits(reads: Reads, reference: Bytes, places: Places) -> None:
    for index in range(len(places)):
        coming = places[min(index + LOOK_AHEAD, len(places) - 1)]["key"] >> 1
        for line in range(4):
            prefetch(reference, coming + line * WIDTH)
        key, read = places[index]["key"], places[index]["read"]
        at = _read_offset(reads, read, key)
        places[index]["edits"] = mismatches(reads.bases, at, reference, key >> 1, reads.lengths[read])


@helper
def _face_each_other(key: int, length: int, mate_key: int, mate_length: int) -> bool:
    left, right, right_length = (mate_key, key, length) if key & 1 else (key, mate_key, mate_length)
    return (key ^ mate_key) & 1 > 0 and 0 < (right >> 1) + right_length - (left >> 1) <= MAX_FRAGMENT


@helper
def _search_beside(reads: Reads, reference: Bytes, read: int, mate_key: int, mate_length: int) -> tuple[int, int]:
    """The best place, and its edits, that faces the mate: a divergent read may have no seed of its own."""
    length, reverse = reads.lengths[read], 1 - (mate_key & 1)
    at = _read_offset(reads, read, reverse)
    begin = (mate_key >> 1) + (1 - length if reverse else mate_length - MAX_FRAGMENT)
    best_key, best_edits = 0, _NO_EDITS_KNOWN
    for done in range(0, MAX_FRAGMENT, WIDTH):
        found = np.uint64(0)
        for probe in range(0, length - _PROBE + 1, max(_PROBE, length // 8)):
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
def _is_clear(reads: Reads, reference: Bytes, read: int, key: int, edits: int, rivals: Places) -> bool:
    """Whether no alignment with a gap or a clip, here or at another of the read's places, is likely to be better."""
    length = reads.lengths[read]
    if edits * BASES_PER_EDIT > length or length < SEED_LENGTH:
        return False
    if edits <= END_EDITS:
        return True
    at, cell, tail = _read_offset(reads, read, key), key >> 1, length - END_LENGTH
    for end in range(0, tail + 1, tail):
        if mismatches(reads.bases, at + end, reference, cell + end, END_LENGTH) > END_EDITS:
            return False
    votes = rival_votes = 0
    for rival in rivals:
        if rival["key"] == key:
            votes = rival["votes"]
        elif rival["edits"] * BASES_PER_EDIT > length:
            rival_votes = max(rival_votes, rival["votes"])
    return rival_votes <= votes


@helper
def _tie_break(key: int, name_hash: int) -> int:
    """Spreads the reads of a repeat evenly over its copies, and the same way in every run."""
    mixed = (np.uint64(key) + (np.uint64(name_hash) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return signed((mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(40))


@helper
def _best_pair(reads: Reads, reference: Bytes, read: int, own: Places, mates: Places) -> tuple[int, int, int, int, int]:
    """The key and edits of each mate, and by how many edits the next best pair is worse."""
    length, mate_length = reads.lengths[read], reads.lengths[read + 1]
    best, best_rank, runner_up = (0, _NO_EDITS_KNOWN, 0, 0), _NO_EDITS_KNOWN << 25, 2 * _NO_EDITS_KNOWN
    for index in range(len(own) + len(mates)):
        is_own = index < len(own)
        place = own[index] if is_own else mates[index - len(own)]
        key, edits = place["key"], signed(place["edits"])
        anchor_length, other_length = (length, mate_length) if is_own else (mate_length, length)
        if edits * BASES_PER_EDIT > anchor_length or edits > best[1] + best[3] + MAX_MAPQ // MAPQ_PER_EDIT:
            continue
        other_key, other_edits = 0, _NO_EDITS_KNOWN
        for other in mates if is_own else own:
            if other["edits"] < other_edits and _face_each_other(key, anchor_length, other["key"], other_length):
                other_key, other_edits = other["key"], signed(other["edits"])
        if other_edits == _NO_EDITS_KNOWN:
            other_key, other_edits = _search_beside(reads, reference, read + is_own, key, anchor_length)
        pair = (key, edits, other_key, other_edits) if is_own else (other_key, other_edits, key, edits)
        if pair[0] == best[0] and pair[2] == best[2]:
            continue
        rank = (edits + other_edits << 24) + _tie_break(pair[0] + pair[2], reads.name_hashes[read])
        runner_up = min(runner_up, max(rank, best_rank) >> 24)
        if rank < best_rank:
            best, best_rank = pair, rank
    return best[0], best[1], best[2], best[3], runner_up - best[1] - best[3]


@helper
def _best_single(name_hash: int, own: Places) -> tuple[int, int, int, int, int]:
    key, best_rank, runner_up = 0, _NO_EDITS_KNOWN << 24, _NO_EDITS_KNOWN
    for place in own:
        rank = (signed(place["edits"]) << 24) + _tie_break(place["key"], name_hash)
        runner_up = min(runner_up, max(rank, best_rank) >> 24)
        if rank < best_rank:
            key, best_rank = place["key"], rank
    return key, best_rank >> 24, key, 0, runner_up - (best_rank >> 24)


@helper
def _scaffold_at(starts: Integers, cell: int) -> int:
    low, size = 0, len(starts)
    while size > 1:
        half = size >> 1
        low += half if starts[np.uint64(low + half)] <= cell else 0
        size -= half
    return low


@kernel
def settle(
    reads: Reads, axis: Axis, places: Places, bounds: Integers, repeats: Bytes, records: Records, doubtful: Integers
) -> tuple[int, int]:
    """Write the records of clear reads, and list the first read of each doubtful pair or single.

    A record's `span` is the read's length. Returns the number of each.
    """
    count = doubts = 0
    for first in range(len(reads.starts)):
        paired = reads.roles[first] == FIRST_MATE
        last = first + paired
        if reads.roles[first] == SECOND_MATE or bounds[first] == bounds[last + 1]:
            continue
        own, mates = places[bounds[first] : bounds[first + 1]], places[bounds[last] : bounds[last + 1]]
        key, edits, mate_key, mate_edits, lead = (
            _best_pair(reads, axis.bases, first, own, mates) if paired else _best_single(reads.name_hashes[first], own)
        )
        scaffold = _scaffold_at(axis.starts, key >> 1)
        clear = not (repeats[first] or repeats[last])
        for read in range(first, last + 1):
            if read > first:
                key, edits, own = mate_key, mate_edits, mates
            clear = clear and axis.starts[scaffold] <= key >> 1 <= axis.ends[scaffold] - reads.lengths[read]
            clear = clear and _is_clear(reads, axis.bases, read, key, edits, own)
            record = records[count + read - first]
            record["start"], record["offset"], record["scaffold"] = key >> 1, _read_offset(reads, read, key), scaffold
            record["cigar_begin"], record["cigar_end"] = count + read - first, count + read - first + 1
            record["edits"], record["span"], record["name_hash"] = edits, reads.lengths[read], reads.name_hashes[first]
            record["flags"] = (PAIRED | PROPER_PAIR) * paired | REVERSE * (key & 1) | SECOND * (read > first)
            record["mate"], record["mate_on_scaffold"] = count + last - read if paired else -1, paired
            record["mapq"] = min(MAX_MAPQ, MAPQ_PER_EDIT * lead)
        if clear:
            count += 1 + paired
        else:
            doubtful[doubts] = first
            doubts += 1
    return count, doubts
