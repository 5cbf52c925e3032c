"""What inStrain's filter asks of each record of a BAM file."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed
from metatrawl.profile.alignment_kernels import bases_used, cells_spanned, is_aligned
from metatrawl.profile.alignments import UNMAPPED
from metatrawl.reads.bam_kernels import HEAD_BYTES, Heads, word_at
from metatrawl.reads.batch import Bytes, Integers

CONTIG, FIRST, LAST, LENGTH, EDITS, MAPQ = range(6)
"""The rows of `facts`. A record with no aligned base has the contig -1, and one with no NM tag -1 edits."""

_FNV_PRIME = 0x100000001B3
_N, _M, _ARRAY, _TEXT, _HEX = b"NMBZH"
_VALUE_BYTES = np.zeros(256, np.int64)
_VALUE_BYTES[list(b"AcCsSiIf")] = 1, 1, 1, 2, 2, 4, 4, 4


@helper
def _edit_distance(text: Bytes, at: int, end: int) -> int:
    """The value of NM among the tags from `at` to `end`, or -1."""
    while at + 4 <= end:
        is_wanted, kind = text[at] == _N and text[at + 1] == _M, text[at + 2]
        size = _VALUE_BYTES[kind]
        at += 3
        if is_wanted and size and at + size <= end:
            value = 0
            for byte in range(size):
                value |= signed(text[at + byte]) << 8 * byte
            return value
        if kind in (_TEXT, _HEX):
            while at < end and text[at]:
                at += 1
            size = 1
        elif kind == _ARRAY and at + 5 <= end:
            size = 5 + _VALUE_BYTES[text[at]] * word_at(text, at + 1)
        at += size
    return -1


@kernel
def describe_records(text: Bytes, starts: Integers, heads: Heads, keys: Integers, facts: NDArray[np.int32]) -> None:
    """Fill `facts`, and `keys` with a 64-bit hash of each record's scaffold and name."""
    for index in range(len(starts)):
        head, name = heads[index], starts[index] + HEAD_BYTES
        at, key = name + signed(head["name_length"]), (signed(head["contig"]) + 2) * _FNV_PRIME
        for letter in range(name, at):
            key = (key ^ signed(text[np.uint64(letter)])) * _FNV_PRIME
        cell, first, last, length = signed(head["position"]), -1, -1, 0
        for _ in range(head["steps"]):
            step = word_at(text, at)
            if is_aligned(step & 15):
                first, last = cell if first < 0 else first, cell + (step >> 4) - 1
            cell, length, at = cell + cells_spanned(step), length + bases_used(step), at + 4
        tags = at + (3 * signed(head["length"]) + 1) // 2
        keys[index] = key
        facts[CONTIG, index] = -1 if first < 0 or head["flags"] & UNMAPPED else head["contig"]
        facts[FIRST, index], facts[LAST, index], facts[LENGTH, index] = first, last, length
        facts[EDITS, index] = _edit_distance(text, tags, starts[index] + 4 + head["size"])
        facts[MAPQ, index] = head["mapq"]
