"""Sampling and counting reads' k-mers as sylph does.

Reads are packed into words of 32 bases, two bits each. All 32 k-mers that begin in a word are shifts of it and the
next, so they are hashed side by side in vector registers.

A sighting is a row of two numbers: a sampled k-mer's hash, and the marks by which copies of its read are known.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed, trailing_zeros
from metatrawl.kernels.simd import WIDTH, equal_to, first_bits, without_lowest_bit
from metatrawl.reads.batch import Bytes, Integers
from metatrawl.reads.fastq_kernels import LENGTH, SEQUENCE

Words = NDArray[np.uint64]

HASH, MARKS = range(2)
WORD_BASES = 32

_u = np.uint64
_C, _G, _T, _U = b"CGTU"
_LOWER_CASE = 32
_EVEN_BASES = _u(0x3333333333333333)
_NO_MARKS, _OF_SINGLE_READ = _u(0), _u(1)
_SHORTEST_MARKED_MATE, _SHORTEST_MARKED_SINGLE, _LONGEST_MARKED_SINGLE = 33, 66, 400
# Single reads of a deep genome often begin at one place by chance, so from this count on none is taken for a copy.
_MOST_SINGLES_CHECKED = 4


class Packed(NamedTuple):
    """Reads as words. A read begins at the word `starts`, and whatever follows its last base means nothing."""

    rising: Words
    """The first base is in the lowest bits."""
    falling: Words
    """The first base is in the highest bits."""
    starts: Integers
    lengths: Integers


@helper
def _either_case(text: Bytes, at: int, letter: int) -> np.uint64:
    return equal_to(text, at, letter) | equal_to(text, at, letter + _LOWER_CASE)


@helper
def _swapped(word: np.uint64, mask: int, distance: int) -> np.uint64:
    """Exchange the bits of the mask with those that lie `distance` above them."""
    differing = (word ^ word >> _u(distance)) & _u(mask)
    return word ^ differing ^ differing << _u(distance)


@kernel
def pack(text: Bytes, records: Integers, packed: Packed) -> None:
    """Fill the words. A, C, G and T are 0 to 3; as in sylph, U is T and any other letter is A."""
    rising, falling, half = packed.rising, packed.falling, _u(0xFFFFFFFF)
    for read in range(len(records)):
        word = packed.starts[read]
        for at in range(records[read, SEQUENCE], records[read, SEQUENCE] + records[read, LENGTH], WIDTH):
            is_t = _either_case(text, at, _T) | _either_case(text, at, _U)
            low, high = _either_case(text, at, _C) | is_t, _either_case(text, at, _G) | is_t
            rising[word] = low & half | high << _u(32)
            rising[word + 1] = low >> _u(32) | high & ~half
            word += 2
    for index in range(len(rising)):
        bases = _swapped(rising[index], 0x00000000FFFF0000, 16)  # five swaps interleave the low and the high bits
        bases = _swapped(_swapped(bases, 0x0000FF000000FF00, 8), 0x00F000F000F000F0, 4)
        bases = _swapped(_swapped(bases, 0x0C0C0C0C0C0C0C0C, 2), 0x2222222222222222, 1)
        rising[index] = bases
        bases = _swapped(_swapped(bases, 0x00000000FFFFFFFF, 32), 0x0000FFFF0000FFFF, 16)  # and five reverse the bases
        bases = _swapped(_swapped(bases, 0x00FF00FF00FF00FF, 8), 0x0F0F0F0F0F0F0F0F, 4)
        falling[index] = _swapped(bases, 0x3333333333333333, 2)


@helper
def _mixed(key: np.uint64) -> np.uint64:
    """sylph's variant of Thomas Wang's 64-bit hash."""
    key = ~(key * _u(2**21 + 1))
    key = (key ^ key >> _u(24)) * _u(265)
    key = (key ^ key >> _u(14)) * _u(21)
    return (key ^ key >> _u(28)) * _u(2**31 + 1)


@helper
def _window(word: np.uint64, following: np.uint64, offset: int) -> np.uint64:
    """The 32 bases from `offset` in a rising word."""
    return word >> _u(2 * offset) | following << _u(1) << _u(63 - 2 * offset)


@helper
def _kmer_hash(words: tuple[np.uint64, ...], offset: int, k: int) -> np.uint64:
    """The hash of the lesser of a k-mer and its reverse complement. `words` are two rising and two falling ones."""
    unused = _u(64 - 2 * k)
    forward = (words[2] << _u(2 * offset) | words[3] >> _u(1) >> _u(63 - 2 * offset)) >> unused
    reverse = ~_window(words[0], words[1], offset) & ~_u(0) >> unused
    return _mixed(min(forward, reverse))


@helper
def _sample_read(packed: Packed, read: int, k: int, limit: np.uint64, sightings: Words, count: int) -> int:
    """Append the read's hashes that are under `limit`, and return the new count of sightings."""
    left = (packed.lengths[read] - k + 1) & ~3  # sylph takes k-mers in fours, and drops the rest
    at = packed.starts[read]
    while left > 0:
        words = (packed.rising[at], packed.rising[at + 1], packed.falling[at], packed.falling[at + 1])
        sampled = _u(0)
        for offset in range(WORD_BASES):
            sampled |= _u(_kmer_hash(words, offset, k) < limit) << _u(offset)
        sampled &= first_bits(left)
        while sampled:
            sightings[count, HASH] = _kmer_hash(words, trailing_zeros(sampled), k)
            count += 1
            sampled = without_lowest_bit(sampled)
        left -= WORD_BASES
        at += 1
    return count


@helper
def _marks(one: np.uint64, other: np.uint64) -> np.uint64:
    """Two marks of 31 bits: of the even and of the odd bases of two stretches. One error leaves one mark as it was."""
    even = _mixed(one & _EVEN_BASES | (other & _EVEN_BASES) << _u(2))
    odd = _mixed(one >> _u(2) & _EVEN_BASES | other & ~_EVEN_BASES)
    return even >> _u(33) << _u(33) | odd >> _u(33) << _u(1)


@kernel
def sample_singles(reads: Packed, k: int, limit: np.uint64, sightings: Words) -> int:
    """Fill `sightings`, and return their number. A single read is marked by its start and its middle."""
    count = 0
    for read in range(len(reads.starts)):
        before, count = count, _sample_read(reads, read, k, limit, sightings, count)
        marks, start, length = _NO_MARKS, reads.starts[read], reads.lengths[read]
        if count > before and _SHORTEST_MARKED_SINGLE <= length <= _LONGEST_MARKED_SINGLE:
            word, offset = divmod(length // 2, WORD_BASES)
            middle = _window(reads.rising[start + word], reads.rising[start + word + 1], offset)
            marks = _marks(reads.rising[start], middle) | _OF_SINGLE_READ
        for index in range(before, count):
            sightings[index, MARKS] = marks
    return count


@kernel
def sample_pairs(firsts: Packed, seconds: Packed, k: int, limit: np.uint64, sightings: Words) -> int:
    """Like `sample_singles`. A pair is marked by the starts of its mates, and a k-mer in both counts once."""
    count = 0
    for pair in range(len(firsts.starts)):
        before = count
        count = of_first = _sample_read(firsts, pair, k, limit, sightings, count)
        for index in range(of_first, _sample_read(seconds, pair, k, limit, sightings, of_first)):
            is_new = True
            for earlier in range(before, of_first):
                is_new &= sightings[earlier, HASH] != sightings[index, HASH]
            sightings[count, HASH] = sightings[index, HASH]
            count += is_new
        marks = _NO_MARKS
        if min(firsts.lengths[pair], seconds.lengths[pair]) >= _SHORTEST_MARKED_MATE:
            marks = _marks(firsts.rising[firsts.starts[pair]], seconds.rising[seconds.starts[pair]])
        for index in range(before, count):
            sightings[index, MARKS] = marks
    return count


@kernel
def group_by_range(sightings: Words, shift: int, bounds: Integers, grouped: Words) -> None:
    """Order sightings by the bits of their hashes above `shift`, and else as they are. `bounds` begins as zeros."""
    for index in range(len(sightings)):
        bounds[signed(sightings[index, HASH] >> _u(shift)) + 1] += 1
    for part in range(1, len(bounds)):
        bounds[part] += bounds[part - 1]
    ends = bounds.copy()
    for index in range(len(sightings)):
        part = signed(sightings[index, HASH] >> _u(shift))
        grouped[ends[part], HASH], grouped[ends[part], MARKS] = sightings[index, HASH], sightings[index, MARKS]
        ends[part] += 1


@helper
def _slot(table: Words, key: np.uint64) -> int:
    """Where the key is, or belongs, in a table whose size is a power of two and whose free slots are 0."""
    last = len(table) - 1
    slot = signed(key >> _u(8)) & last
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & last
    return slot


@helper
def _was_seen(seen: Words, kmer: np.uint64, mark: np.uint64) -> bool:
    """Note that a k-mer came with this mark, and tell whether it had before."""
    key = _mixed(kmer ^ _mixed(mark)) | _u(1)
    slot = _slot(seen, key)
    found, seen[slot] = seen[slot] == key, key
    return bool(found)


@kernel
def count_without_copies(sightings: Words, inverted: Words, counts: NDArray[np.uint32], seen: Words) -> None:
    """Count each k-mer, but not again in a read that shares a mark with an earlier one. The tables begin as zeros.

    The hashes are kept `inverted`, since 0 means a free slot.
    """
    for index in range(len(sightings)):
        kmer, marks = sightings[index, HASH], sightings[index, MARKS]
        slot = _slot(inverted, ~kmer)
        inverted[slot] = ~kmer
        is_copy = False
        if marks != _NO_MARKS and not (marks & _OF_SINGLE_READ and counts[slot] >= _MOST_SINGLES_CHECKED):
            is_copy = _was_seen(seen, kmer, marks >> _u(33))
            is_copy |= _was_seen(seen, kmer, marks >> _u(1) & _u(0x7FFFFFFF))
        if not (is_copy and counts[slot]):
            counts[slot] += 1
