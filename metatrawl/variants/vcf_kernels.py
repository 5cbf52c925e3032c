"""The kernel that writes the samples' columns of a VCF. It sees only arrays."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.jit import helper, kernel, signed

Bytes = NDArray[np.uint8]

_TAB, _LINE_END, _COLON, _COMMA, _DOT, _ZERO = b"\t\n:,.0"


@helper
def _put_number(text: Bytes, end: int, number: int) -> int:
    digits, rest = 1, number // 10
    while rest:
        digits, rest = digits + 1, rest // 10
    for place in range(digits - 1, -1, -1):
        text[end + place] = _ZERO + number % 10
        number //= 10
    return end + digits


@kernel
def format_records(
    starts: Bytes, alleles: Bytes, calls: NDArray[np.uint32], has_depth: NDArray[np.bool_], text: Bytes
) -> int:
    """Write a line for each site into `text`, and return the number of bytes.

    `starts` has the first nine columns of each line, and then a line end. `alleles` is (sites, 6): the number of the
    site's alleles, and their bases. `calls` is (sites, samples, 5): the counts of A, C, G and T, and the called base.
    A base of 4 is unknown.
    """
    end, read = 0, 0
    for site in range(len(calls)):
        while starts[read] != _LINE_END:
            text[end] = starts[read]
            end, read = end + 1, read + 1
        read += 1
        bases = alleles[site, 1 : 1 + alleles[site, 0]]
        for sample in range(calls.shape[1]):
            text[end], text[end + 1], text[end + 2] = _TAB, _DOT, _COLON
            for number in range(len(bases)):
                if bases[number] < 4 and bases[number] == calls[site, sample, 4]:
                    text[end + 1] = _ZERO + number
            if not has_depth[sample]:
                text[end + 3], text[end + 4], text[end + 5] = _DOT, _COLON, _DOT
                end += 6
                continue
            depth = 0
            for base in range(4):
                depth += signed(calls[site, sample, base])
            end = _put_number(text, end + 3, depth)
            for number in range(len(bases)):
                text[end] = _COMMA if number else _COLON
                end = _put_number(text, end + 1, signed(calls[site, sample, bases[number]]) if bases[number] < 4 else 0)
        text[end] = _LINE_END
        end += 1
    return end
