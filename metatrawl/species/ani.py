"""Average nucleotide identity (ANI) between two genomes.

skani gives it. pyskani has no wheels from Python 3.13 on, so there the bases between shared words are compared.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.anchors import Integers, Words, find_anchors
from metatrawl.genomes.reference import Reference, decode_bases, encode_bases
from metatrawl.genomes.species_table import SPECIES_ANI

Sequences = Reference | Sequence[bytes]
"""A genome: as it is stored, or the letters of its contigs."""

HAS_SKANI = find_spec("pyskani") is not None

ALIGNED_OF_SMALLER = 0.3
"""Two MAGs that are each half complete have about half of either in common."""
_ALIGNED_OF_LARGER = 0.05
"""This keeps a plasmid or phage apart from a genome that carries it."""

_MOST_MISMATCHES = 0.3
_LONGEST_GAP, _LONGEST_INDEL = 2500, 300
"""Neighbouring shared words within these limits lie in one aligned stretch."""


class Similarity(NamedTuple):
    """The ANI in percent, and the share of each genome that aligns. All are 0 for unrelated genomes."""

    ani: float = 0.0
    query_fraction: float = 0.0
    reference_fraction: float = 0.0

    def same_species(self, ani: float = SPECIES_ANI) -> bool:
        of_larger, of_smaller = sorted((self.query_fraction, self.reference_fraction))
        return self.ani >= ani and of_smaller >= ALIGNED_OF_SMALLER and of_larger >= _ALIGNED_OF_LARGER


def similarity(query: Sequences, reference: Sequences) -> Similarity:
    return Comparer(reference).to(query)


class Comparer:
    """A reference that is indexed once. Any number of threads may compare genomes to it."""

    def __init__(self, reference: Sequences) -> None:
        self._index = (_Skani if HAS_SKANI else _SharedWords)(contigs_of(reference))

    def to(self, query: Sequences) -> Similarity:
        return self._index.compare(contigs_of(query))


def contigs_of(genome: Sequences) -> Sequence[bytes]:
    if not isinstance(genome, Reference):
        return genome
    return [decode_bases(genome.scaffold_bases(index)) for index in range(len(genome.scaffolds))]


class _Skani:
    def __init__(self, contigs: Sequence[bytes]) -> None:
        import pyskani

        self._database = pyskani.Database()
        self._database.sketch("reference", *contigs)

    def compare(self, contigs: Sequence[bytes]) -> Similarity:
        if not (hits := self._database.query("query", *contigs)):
            return Similarity()
        return Similarity(100 * hits[0].identity, hits[0].query_fraction, hits[0].reference_fraction)


class _SharedWords:
    """Only what lies between shared words counts towards the identity, so what a MAG lacks does not lower it."""

    def __init__(self, contigs: Sequence[bytes]) -> None:
        self._length = sum(map(len, contigs))
        self._words = _words_of(contigs)

    def compare(self, contigs: Sequence[bytes]) -> Similarity:
        anchors = find_anchors(_words_of(contigs), self._words)
        # Two indels that cancel leave the words equally far apart, with nonsense between them.
        in_step = anchors.mismatches <= 2 + _MOST_MISMATCHES * anchors.link_lengths
        if not in_step.any():
            return Similarity()
        steps, target_steps = np.diff(anchors.cells), np.diff(anchors.target_cells)
        stretches = steps[(steps <= _LONGEST_GAP) & (abs(steps - target_steps) <= _LONGEST_INDEL)]
        rates = _mismatch_rates(stretches, anchors.link_lengths[in_step], anchors.mismatches[in_step])
        aligned, identity = int(stretches.sum()), 1 - float(np.average(rates, weights=stretches))
        return Similarity(100 * identity, min(1, aligned / sum(map(len, contigs))), min(1, aligned / self._length))


def _mismatch_rates(stretches: Integers, lengths: Integers, mismatches: Integers) -> NDArray[np.float64]:
    """For each stretch between shared words, the rate in those of about its length that have no indel.

    Long stretches differ more, and more often hold an indel. Leaving those out would make genomes look too close.
    """
    sizes, size_of = np.unique(np.log2(lengths).round(), return_inverse=True)
    rates = np.bincount(size_of, mismatches) / np.bincount(size_of, lengths)
    return np.interp(np.log2(stretches).round(), sizes, rates)


def _words_of(contigs: Sequence[bytes]) -> Words:
    return Words.of(encode_bases(b"N".join(contigs)))
