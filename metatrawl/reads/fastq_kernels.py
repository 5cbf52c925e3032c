"""FASTQ text to arrays. `text` is followed by slack, as `metatrawl.kernels.simd` needs."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed, trailing_zeros
from metatrawl.kernels.simd import WIDTH, at_least, copy_cells, equal_to, first_bits
from metatrawl.reads.batch import FIRST_MATE, NO_CALL, SECOND_MATE, SINGLE, Bytes, Integers, Reads
from metatrawl.reads.batch_kernels import hash_name
from metatrawl.reads.name_kernels import are_mates, comment_start, continues_series

NAME, SEQUENCE, QUALITY, LENGTH = range(4)
"""The columns of a table of records: three offsets into the text, and the number of bases."""

SOUND, NO_NAME, NO_PLUS, UNEQUAL_LENGTHS = range(4)

_NEWLINE, _RETURN, _AT, _PLUS, _LOWEST_QUALITY = b"\n\r@+!"
_A, _C, _G, _T = b"ACGT"
_SPACE, _COLON, _N, _Y, _EQUALS = b" :NY="


@helper
def _line_end(text: Bytes, begin: int, size: int) -> int:
    """The next newline; `size` or more if there is none."""
    while begin < size:
        found = equal_to(text, begin, _NEWLINE)
        if found:
            return begin + trailing_zeros(found)
        begin += WIDTH
    return begin


@kernel
def find_records(text: Bytes, size: int, records: Integers) -> tuple[int, int, int]:
    """Fill `records`. Returns how many are whole, where they end, and what is wrong with the next one.

    A comment that was joined to a name is parted from it in `text`.
    """
    count = at = 0
    while count < len(records):
        while at < size and (text[at] == _NEWLINE or text[at] == _RETURN):
            at += 1
        if at < size and text[at] != _AT:
            return count, at, NO_NAME
        sequence = _line_end(text, at, size) + 1
        plus = _line_end(text, sequence, size) + 1
        quality = _line_end(text, plus, size) + 1
        end = _line_end(text, quality, size) + 1
        if end > size:
            break
        if text[plus] != _PLUS:
            return count, at, NO_PLUS
        length = plus - 1 - sequence - (text[plus - 2] == _RETURN)
        if length != end - 1 - quality - (text[end - 2] == _RETURN):
            return count, at, UNEQUAL_LENGTHS
        _part_comment(text, at + 1)
        records[count, NAME] = at + 1
        records[count, SEQUENCE] = sequence
        records[count, QUALITY] = quality
        records[count, LENGTH] = length
        count += 1
        at = end
    return count, at, SOUND


@helper
def _name_end(text: Bytes, begin: int) -> int:
    while True:
        blank = ~at_least(text, begin, _LOWEST_QUALITY)
        if blank:
            return begin + trailing_zeros(blank)
        begin += WIDTH


@helper
def _part_comment(text: Bytes, begin: int) -> None:
    """Put a space back between a name and a comment that some program has joined to it."""
    end = _name_end(text, begin)
    signs = np.uint64(0)
    for at in range(begin, end, WIDTH):
        illumina = equal_to(text, at, _COLON) & (equal_to(text, at + 1, _N) | equal_to(text, at + 1, _Y))
        signs |= (illumina | equal_to(text, at, _EQUALS)) & first_bits(end - at)
    start = comment_start(text, begin, end) if signs else end
    if start < end:
        text[start] = _SPACE


@helper
def _are_mates(first: Bytes, first_at: int, second: Bytes, second_at: int) -> bool:
    length = _name_end(first, first_at) - first_at
    return length == _name_end(second, second_at) - second_at and are_mates(first, first_at, second, second_at, length)


@kernel
def assign_roles(first: Bytes, first_records: Integers, second: Bytes, second_records: Integers, roles: Bytes) -> None:
    """Records side by side are mates only if their names say so."""
    for index in range(len(first_records)):
        mates = _are_mates(first, first_records[index, NAME], second, second_records[index, NAME])
        roles[2 * index] = FIRST_MATE if mates else SINGLE
        roles[2 * index + 1] = SECOND_MATE if mates else SINGLE


@kernel
def pair_neighbours(text: Bytes, records: Integers, begin: int, end: int, roles: Bytes) -> int:
    """Mark the mates that follow each other, of those that begin from `begin` to `end`. Returns the next record."""
    index = begin
    while index < end:
        first = records[index, NAME]
        mates = index + 1 < len(records) and _are_mates(text, first, text, records[index + 1, NAME])
        for neighbour in (index - 1, index + 2):
            if mates and 0 <= neighbour < len(records):
                second, other = records[index + 1, NAME], records[neighbour, NAME]
                length, other_length = _name_end(text, first) - first, _name_end(text, other) - other
                mates = not continues_series(text, first, second, length, other, other_length)
        if mates:
            roles[index], roles[index + 1] = FIRST_MATE, SECOND_MATE
        index += 2 if mates else 1
    return index


@kernel
def gather(
    texts: tuple[Bytes, Bytes],
    records: Integers,
    starts: Integers,
    letters: Bytes,
    scores: Bytes,
    name_hashes: NDArray[np.uint32],
) -> None:
    """Copy each record's two lines to its start. Records come from the two texts in turn."""
    for index in range(len(records)):
        text, start, length = texts[index & 1], starts[index], records[index, LENGTH]
        for done in range(0, length, WIDTH):
            copy_cells(letters, start + done, text, records[index, SEQUENCE] + done)
            copy_cells(scores, start + done, text, records[index, QUALITY] + done)
        letters[start + length] = 0
        scores[start + length] = _LOWEST_QUALITY
        name_hashes[index] = hash_name(text, records[index, NAME], _name_end(text, records[index, NAME]))


@kernel
def encode(bases: Bytes, qualities: Bytes, size: int) -> int:
    """Turn the first `size` letters and scores into codes and Phred values. Returns the lowest score's value."""
    for index in range(size):
        letter = np.uint8(bases[index] & 0xDF)
        known = (letter == _A) | (letter == _C) | (letter == _G) | (letter == _T)
        bases[index] = np.uint8((letter >> 1 ^ letter >> 2) & 3) if known else np.uint8(NO_CALL)
    lowest = np.uint8(_LOWEST_QUALITY)
    for index in range(size):
        lowest = min(lowest, qualities[index])
        qualities[index] -= np.uint8(_LOWEST_QUALITY)
    return signed(lowest) - _LOWEST_QUALITY


@kernel
def mirror(forward: Bytes, reverse: Bytes, flipped_bits: int) -> None:
    """Fill `reverse` with `forward` backwards. With `flipped_bits` of 3, bases are complemented too."""
    last = np.uint64(len(forward) - 1)
    for index in range(len(forward)):
        reverse[index] = forward[last - np.uint64(index)] ^ np.uint8(flipped_bits)


@kernel
def copy_reads(reads: Reads, chosen: Integers, copies: Reads) -> None:
    """Copy each of the chosen reads, and the cell after it, to its start among `copies`."""
    for index in range(len(chosen)):
        for done in range(0, copies.lengths[index] + 1, WIDTH):
            source, target = reads.starts[chosen[index]] + done, copies.starts[index] + done
            copy_cells(copies.bases, target, reads.bases, source)
            copy_cells(copies.qualities, target, reads.qualities, source)


@kernel
def qualities_vary(qualities: Bytes, starts: Integers, lengths: Integers) -> bool:
    """Whether any read has two different scores."""
    for read in range(len(starts)):
        for index in range(starts[read] + 1, starts[read] + lengths[read]):
            if qualities[index] != qualities[index - 1]:
                return True
    return False
