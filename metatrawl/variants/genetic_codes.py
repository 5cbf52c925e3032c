"""NCBI's genetic codes as arrays. A codon's number is 16 x its first base + 4 x its second + its third."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import BASES, UNKNOWN

CODONS = (*map("".join, product(BASES, repeat=3)), "NNN")
UNKNOWN_CODON = 64
STOP, METHIONINE, UNKNOWN_RESIDUE = b"*MX"
SHIFTS = np.array([4, 2, 0], np.uint8)
"""Where in a codon's number each of its bases lies."""
TRANSITION = 2
"""A base's number, XOR this, is that of its transition: A and G, or C and T."""
IS_START = np.isin(CODONS, ("ATG", "GTG", "TTG"))

_STANDARD = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLFX"
_DEPARTURES = {
    1: "",
    2: "AGA* AGG* ATAM TGAW",
    3: "ATAM CTAT CTCT CTGT CTTT TGAW",
    4: "TGAW",
    5: "AGAS AGGS ATAM TGAW",
    6: "TAAQ TAGQ",
    9: "AAAN AGAS AGGS TGAW",
    10: "TGAC",
    11: "",
    12: "CTGS",
    13: "AGAG AGGG ATAM TGAW",
    14: "AAAN AGAS AGGS TAAY TGAW",
    15: "TAGQ",
    16: "TAGL",
    21: "AAAN AGAS AGGS ATAM TGAW",
    22: "TAGL TCA*",
    23: "TTA*",
    24: "AGAS AGGK TGAW",
    25: "TGAG",
    26: "CTGA",
    29: "TAAY TAGY",
    30: "TAAE TAGE",
    33: "AGAS AGGK TAAY TGAW",
}
"""Each code's codons that it reads otherwise than the standard one, each followed by its amino acid."""
KNOWN_CODES = frozenset(_DEPARTURES)


def _amino_acids() -> NDArray[np.uint8]:
    letters = np.full((max(KNOWN_CODES) + 1, len(CODONS)), UNKNOWN_RESIDUE, np.uint8)
    for code, departures in _DEPARTURES.items():
        letters[code] = list(_STANDARD.encode())
        for departure in departures.split():
            letters[code, CODONS.index(departure[:3])] = ord(departure[3])
    return letters


AMINO_ACIDS = _amino_acids()
"""The letter of each [code, codon]. Code 0 stands for none, and has only X."""
IS_SENSE = (AMINO_ACIDS != STOP) & (AMINO_ACIDS != UNKNOWN_RESIDUE)


def _synonymous_changes() -> NDArray[np.uint8]:
    changes = np.zeros((*AMINO_ACIDS.shape, 2), np.uint8)
    for shift, flip in product(SHIFTS.tolist(), (1, 2, 3)):
        is_same = AMINO_ACIDS[:, np.arange(64) ^ flip << shift] == AMINO_ACIDS[:, :64]
        changes[:, :64, int(flip != TRANSITION)] += is_same & IS_SENSE[:, :64]
    return changes


SYNONYMOUS_CHANGES = _synonymous_changes()
"""For each [code, codon], how many of its 3 transitions and of its 6 transversions keep the amino acid."""


def codon_numbers(bases: NDArray[np.uint8], is_reverse: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """From rows of three bases of the forward strand, in the order in which they are read."""
    first, second, third = bases.T
    numbers = (first * np.uint8(16) + second * np.uint8(4) + third) ^ is_reverse * np.uint8(63)
    numbers[(first | second | third) >= UNKNOWN] = UNKNOWN_CODON
    return numbers
