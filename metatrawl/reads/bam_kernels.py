"""BAM records, as section 4.2 of the SAM specification lays them out, to arrays."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed
from metatrawl.reads.batch import NO_CALL, Bytes, Integers
from metatrawl.reads.batch_kernels import hash_name
from metatrawl.reads.name_kernels import comment_start, without_mate_ending

HEAD = np.dtype(
    [
        ("size", "<i4"),  # of the record, after this field
        ("contig", "<i4"),
        ("position", "<i4"),
        ("name_length", "u1"),  # with the NUL at its end
        ("mapq", "u1"),
        ("bin", "<u2"),
        ("steps", "<u2"),
        ("flags", "<u2"),
        ("length", "<i4"),
        ("mate_contig", "<i4"),
        ("mate_position", "<i4"),
        ("fragment", "<i4"),
    ]
)
"""How a record begins. Its name, CIGAR, bases, qualities and tags follow."""
Heads = NDArray[np.void]

HEAD_BYTES = HEAD.itemsize
_NO_QUALITIES, _BEST_QUALITY = 0xFF, 93
AS_REFERENCE = 7
"""The code of =, which `samtools calmd -e` writes for a base that matches."""
_CODES = np.array([AS_REFERENCE, *("ACGT".index(c) if c in "ACGT" else NO_CALL for c in "ACMGRSVTWYHKDBN")], np.uint8)


@helper
def word_at(text: Bytes, at: int) -> int:
    return signed(text[at]) | signed(text[at + 1]) << 8 | signed(text[at + 2]) << 16 | signed(text[at + 3]) << 24


@kernel
def find_records(text: Bytes, starts: Integers) -> tuple[int, int]:
    """Fill `starts`. Returns how many records are whole and of a possible size, and where they end."""
    count = at = 0
    while at + HEAD_BYTES <= len(text):
        size = 4 + word_at(text, at)
        if not HEAD_BYTES <= size <= len(text) - at:
            break
        starts[count] = at
        count += 1
        at += size
    return count, at


@kernel
def shorten_to_fragments(text: Bytes, starts: Integers, name_lengths: Integers) -> None:
    """Leave out of each name what may differ between mates: a comment, and an ending like /1."""
    for index in range(len(starts)):
        name = starts[index] + HEAD_BYTES
        end = comment_start(text, name, name + name_lengths[index])
        name_lengths[index] = without_mate_ending(text, name, end) - name


@kernel
def hash_names(text: Bytes, starts: Integers, name_lengths: Integers) -> Integers:
    hashes = np.empty(len(starts), np.int64)
    for index in range(len(starts)):
        hashes[index] = hash_name(text, starts[index] + HEAD_BYTES, starts[index] + HEAD_BYTES + name_lengths[index])
    return hashes


@kernel
def pair_by_name(text: Bytes, starts: Integers, name_lengths: Integers, table: Integers, mates: Integers) -> None:
    """Pair each record with the next of its name. `mates` and `table` come as -1.

    The length of `table` is a power of two above the number of records.
    """
    mask = len(table) - 1
    for index in range(len(starts)):
        name, length = starts[index] + HEAD_BYTES, name_lengths[index]
        slot = hash_name(text, name, name + length) & mask
        while table[slot] >= 0:
            other = starts[table[slot]]
            if mates[table[slot]] < 0 and name_lengths[table[slot]] == length:
                different = 0
                for done in range(length):
                    different |= text[np.uint64(name + done)] ^ text[np.uint64(other + HEAD_BYTES + done)]
                if not different:
                    mates[index], mates[table[slot]] = table[slot], index
                    break
            slot = (slot + 1) & mask
        table[slot] = index


@kernel
def unpack(
    text: Bytes,
    starts: Integers,
    heads: Heads,
    name_lengths: Integers,
    into: tuple[NDArray[np.uint32], NDArray[np.uint32], Bytes, Bytes],
) -> None:
    """Fill the hashes of the names and, end to end, the CIGAR steps, the base codes and the qualities.

    A read without qualities passes every base-quality filter, as in samtools.
    """
    name_hashes, cigars, bases, qualities = into
    step = offset = 0
    for index in range(len(starts)):
        head, name = heads[index], starts[index] + HEAD_BYTES
        at, length = name + signed(head["name_length"]), signed(head["length"])
        name_hashes[index] = hash_name(text, name, name + name_lengths[index])
        for _ in range(head["steps"]):
            cigars[step] = word_at(text, at)
            step, at = step + 1, at + 4
        for done in range((length + 1) >> 1):
            both = text[np.uint64(at + done)]
            bases[np.uint64(offset + 2 * done)] = _CODES[np.uint64(both >> 4)]
            bases[np.uint64(offset + 2 * done + 1)] = _CODES[np.uint64(both & 15)]
        at += (length + 1) >> 1
        missing = length > 0 and text[at] == _NO_QUALITIES
        for done in range(length):
            qualities[np.uint64(offset + done)] = np.uint8(_BEST_QUALITY) if missing else text[np.uint64(at + done)]
        offset += length
