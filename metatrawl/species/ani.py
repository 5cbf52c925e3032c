"""Average nucleotide identity (ANI) between two genomes.

skani gives it. pyskani has no wheels from Python 3.13 on, so there minimap2 aligns pieces of one genome to the other.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

from metatrawl.genomes.reference import Reference, decode_bases
from metatrawl.genomes.species_table import SPECIES_ANI

Sequences = Reference | Sequence[bytes]
"""A genome: as it is stored, or the letters of its contigs."""

HAS_SKANI = find_spec("pyskani") is not None

ALIGNED_OF_SMALLER = 0.3
"""Two MAGs that are each half complete have about half of either in common."""
_ALIGNED_OF_LARGER = 0.05
"""This keeps a plasmid or phage apart from a genome that carries it."""

_PIECE_BASES = 1000
_MOST_PIECES = 1000
_SHORTEST_ALIGNMENT = 300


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
        self._index = (_Skani if HAS_SKANI else _AlignedPieces)(contigs_of(reference))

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


class _AlignedPieces:
    """Only the pieces that align count towards the identity, so what a MAG lacks does not lower it."""

    def __init__(self, contigs: Sequence[bytes]) -> None:
        import mappy

        self._bases = sum(map(len, contigs))
        self._aligner = mappy.Aligner(seq=(b"N" * _PIECE_BASES).join(contigs).decode(), preset="map-ont", best_n=1)

    def compare(self, contigs: Sequence[bytes]) -> Similarity:
        pieces = [contig[at : at + _PIECE_BASES] for contig in contigs for at in range(0, len(contig), _PIECE_BASES)]
        tried = pieces[:: 1 + len(pieces) // _MOST_PIECES]
        best = (next(self._aligner.map(piece.decode()), None) for piece in tried)
        if not (hits := [hit for hit in best if hit and hit.blen >= _SHORTEST_ALIGNMENT]):
            return Similarity()
        matches = sum(hit.mlen for hit in hits)
        gaps = sum(length for hit in hits for length, operation in hit.cigar if operation)
        aligned = sum(hit.q_en - hit.q_st for hit in hits) / sum(map(len, tried))
        of_reference = min(1.0, aligned * sum(map(len, contigs)) / self._bases)
        return Similarity(100 * matches / (sum(hit.blen for hit in hits) - gaps), aligned, of_reference)
