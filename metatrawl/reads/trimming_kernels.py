"""Cutting off what a read has that is not its fragment: adapters, and the runs that a dark cluster gives."""

import numpy as np

from metatrawl.kernels.jit import helper, kernel, trailing_zeros
from metatrawl.kernels.simd import WIDTH, first_bits, unequal, without_lowest_bit
from metatrawl.reads.batch import FIRST_MATE, Bytes, Reads
from metatrawl.reads.batch_kernels import mismatches, occurrences, strand_offset

ADAPTER_LENGTH = 13
ADAPTERS = (b"AGATCGGAAGAGC", b"CTGTCTCTTATAC")
"""How Illumina's TruSeq and Nextera adapters begin."""

SHORTEST_FRAGMENT = 24
PROBE = 8
SIMPLE_RUN = 34
"""Bases that repeat one or two letters. Poly-G reads would cost minimap2 milliseconds each on a like reference."""

_FIRST_LETTERS = 7
_ADAPTER_CODES = np.array([b"ACGT".index(letter) for letter in b"".join(ADAPTERS)], np.uint8)


@helper
def _adapter_places(bases: Bytes, at: int, adapter: int) -> np.uint64:
    """A mask of the 64 places from `at` where an adapter begins. Its first letters nearly always rule them all out."""
    found = occurrences(bases, at, _ADAPTER_CODES, adapter, _FIRST_LETTERS)
    if found:
        rest = ADAPTER_LENGTH - _FIRST_LETTERS
        found &= occurrences(bases, at + _FIRST_LETTERS, _ADAPTER_CODES, adapter + _FIRST_LETTERS, rest)
    return found


@helper
def _adapter_start(bases: Bytes, start: int, length: int) -> int:
    """Where a known adapter begins in a read; its length if none does."""
    places = length - ADAPTER_LENGTH + 1
    for done in range(0, places, WIDTH):
        found = _adapter_places(bases, start + done, 0) | _adapter_places(bases, start + done, ADAPTER_LENGTH)
        found &= first_bits(places - done)
        if found:
            return done + trailing_zeros(found)
    return length


@helper
def _simple_run_start(bases: Bytes, start: int, length: int) -> int:
    """Where a run of one or two repeated letters begins in a read; its length if none does."""
    places, half = length - SIMPLE_RUN + 1, WIDTH // 2
    for done in range(0, places, half):
        found = ~unequal(bases, start + done, bases, start + done + 2)
        for shift in (1, 2, 4, 8, 16):
            found &= found >> np.uint64(shift)
        found &= first_bits(min(half, places - done))
        if found:
            return done + trailing_zeros(found)
    return length


@helper
def _short_fragment(bases: Bytes, first: int, first_length: int, mirrored: int, second_length: int) -> int:
    """The length of a fragment that is shorter than its reads, else 0.

    In such a pair, the first mate begins inside the reverse complement of the second, which starts at `mirrored`.
    """
    places = second_length - SHORTEST_FRAGMENT + 1 if first_length >= SHORTEST_FRAGMENT else 0
    for done in range(0, places, WIDTH):
        # Two probes, so that one sequencing error cannot hide the overlap.
        found = occurrences(bases, mirrored + done, bases, first, PROBE)
        found |= occurrences(bases, mirrored + done + PROBE, bases, first + PROBE, PROBE)
        found &= first_bits(places - done)
        while found:
            shift = done + trailing_zeros(found)
            overlap = min(first_length, second_length - shift)
            if 10 * mismatches(bases, first, bases, mirrored + shift, overlap) <= overlap:
                return second_length - shift
            found = without_lowest_bit(found)
    return 0


@kernel
def trim(reads: Reads) -> None:
    """Shorten each read to its fragment. That ends where the mate begins, or a known adapter, or a simple run."""
    bases, starts, lengths = reads.bases, reads.starts, reads.lengths
    for read in range(len(starts)):
        if reads.roles[read] == FIRST_MATE:
            mate = read + 1
            mirrored = strand_offset(reads.size, starts[mate], lengths[mate], True)
            fragment = _short_fragment(bases, starts[read], lengths[read], mirrored, lengths[mate])
            if fragment:
                lengths[read] = min(lengths[read], fragment)
                lengths[mate] = fragment
        lengths[read] = _adapter_start(bases, starts[read], lengths[read])
        lengths[read] = _simple_run_start(bases, starts[read], lengths[read])
