"""Where cells lie in genes and codons, and what another base there does to the protein."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.anchors import runs
from metatrawl.genomes.reference import CDS, Gene, Reference
from metatrawl.variants.alleles import Bases, Flags, Integers
from metatrawl.variants.genetic_codes import (
    AMINO_ACIDS,
    IS_SENSE,
    IS_START,
    KNOWN_CODES,
    METHIONINE,
    STOP,
    SYNONYMOUS_CHANGES,
    UNKNOWN_CODON,
    UNKNOWN_RESIDUE,
    codon_numbers,
)

EFFECTS = ("noncoding", "unknown", "synonymous", "start_lost", "stop_gained", "stop_lost", "missense", "intergenic")
"""A change has the first that fits. It is `unknown` in a coding gene whose codon cannot be read."""


class GenePlaces(NamedTuple):
    """An entry for each cell and each gene over it. `rows` index the cells; `offsets` count from a gene's 5' end."""

    rows: Integers
    genes: Integers
    offsets: Integers


class CodonChanges(NamedTuple):
    """The entries of `GenePlaces`. `residues` count from 1, and are 0 outside whole codons. `effects` index EFFECTS."""

    rows: Integers
    genes: Integers
    residues: Integers
    old_codons: NDArray[np.uint8]
    new_codons: NDArray[np.uint8]
    old_residues: NDArray[np.uint8]
    new_residues: NDArray[np.uint8]
    effects: Integers


class CallableSites(NamedTuple):
    """For each gene: its callable codons, and how many of their transitions and transversions are synonymous.

    In the sums, a transition weighs `kappa` times as much as a transversion, and a codon has three sites.
    """

    codons: Integers
    silent_transitions: Integers
    silent_transversions: Integers

    def synonymous(self, kappa: float = 1) -> NDArray[np.float64]:
        return (kappa * self.silent_transitions + self.silent_transversions) / (kappa + 2)

    def nonsynonymous(self, kappa: float = 1) -> NDArray[np.float64]:
        return 3 * self.codons - self.synonymous(kappa)


class CodingMap:
    """A genome's genes on its reference. They may overlap, lie on either strand, and be joined from pieces.

    The whole codons of all translated genes are numbered in one series, in which a gene's begin at `codon_starts`.
    """

    def __init__(self, reference: Reference, genes: Sequence[Gene]) -> None:
        self.reference, self.genes = reference, genes
        starts = dict(zip(reference.scaffolds, reference.starts.tolist(), strict=True))
        pieces = [
            (number, starts[gene.scaffold] + first - 1, starts[gene.scaffold] + last)
            for number, gene in enumerate(genes)
            for first, last in gene.pieces[:: gene.strand or 1]
        ]
        self._piece_genes, self._piece_starts, self._piece_stops = np.array(pieces, np.int64).reshape(-1, 3).T
        # All pieces laid end to end, as they are read.
        self._piece_offsets = np.append(0, np.cumsum(self._piece_stops - self._piece_starts))
        self._first_pieces = np.searchsorted(self._piece_genes, np.arange(len(genes) + 1))
        self._gene_offsets = self._piece_offsets[self._first_pieces]

        self.lengths = np.diff(self._gene_offsets)
        self.is_reverse = np.array([gene.strand < 0 for gene in genes], bool)
        self.codes = np.array([_readable_code(gene) for gene in genes], np.int64)
        self.is_translated = self.codes > 0
        self.has_start = np.array([not (gene.partial_start or gene.phase) for gene in genes], bool)
        self._is_cds = np.array([gene.kind == CDS for gene in genes], bool)
        self._phases = np.array([gene.phase for gene in genes], np.int64)
        self._codon_counts = (self.lengths - self._phases).clip(0) // 3 * self.is_translated
        self.codon_starts = np.append(0, np.cumsum(self._codon_counts))

    def place(self, cells: Integers) -> GenePlaces:
        """Find the genes over each of the cells. The entries come by row, and then by gene."""
        order = np.argsort(cells, kind="stable")
        low, high = np.searchsorted(cells[order], [self._piece_starts, self._piece_stops])
        pieces = np.repeat(np.arange(len(low)), high - low)
        rows = order[runs(low, high - low)]
        by_row = np.argsort(rows, kind="stable")
        rows, pieces = rows[by_row], pieces[by_row]
        genes, at = self._piece_genes[pieces], cells[rows]
        within = np.where(self.is_reverse[genes], self._piece_stops[pieces] - 1 - at, at - self._piece_starts[pieces])
        return GenePlaces(rows, genes, self._piece_offsets[pieces] + within - self._gene_offsets[genes])

    def changes(
        self,
        cells: Integers,
        alleles: NDArray[np.integer],
        background: Bases | None = None,
        origin: Bases | None = None,
    ) -> CodonChanges:
        """What each allele does to each gene over its cell.

        The old codon is that of `origin`, and the new one that of `background` with the allele put in. Both have
        the bases of all cells, and are the reference's unless given. A start codon is read as methionine.
        """
        rows, genes, offsets = self.place(cells)
        number, position = np.divmod(offsets - self._phases[genes], 3)
        is_whole = (number >= 0) & (number < self._codon_counts[genes])
        whole, residues = np.flatnonzero(is_whole), (number + 1) * is_whole
        triples = self.codon_cells(genes[whole], residues[whole])
        new_bases = (self.reference.bases if background is None else background)[triples]
        new_bases[np.arange(len(whole)), position[whole]] = alleles[rows[whole]]
        old, new = np.full((2, len(rows)), UNKNOWN_CODON, np.uint8)
        is_reverse = self.is_reverse[genes[whole]]
        old[whole] = codon_numbers((self.reference.bases if origin is None else origin)[triples], is_reverse)
        new[whole] = codon_numbers(new_bases, is_reverse)
        return CodonChanges(rows, genes, residues, old, new, *self.translate(genes, residues, old, new))

    def translate(
        self, genes: Integers, residues: Integers, old: NDArray[np.uint8], new: NDArray[np.uint8]
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8], Integers]:
        """The amino acids of the old and the new codons at these residues, and each change's index in EFFECTS."""
        is_start = (residues == 1) & self.has_start[genes] & (old != UNKNOWN_CODON)
        before, after = AMINO_ACIDS[self.codes[genes], old], AMINO_ACIDS[self.codes[genes], new]
        before[is_start] = after[is_start & (IS_START[new] | (new == old))] = METHIONINE
        is_unknown = (before == UNKNOWN_RESIDUE) | (after == UNKNOWN_RESIDUE)
        fits = [~self._is_cds[genes], is_unknown, before == after, is_start, after == STOP, before == STOP]
        return before, after, np.select(fits, range(len(fits)), len(fits))

    def codon_cells(self, genes: Integers, residues: Integers) -> Integers:
        """The three cells of each of these codons, in the order in which they are read."""
        offsets = (self._gene_offsets[genes] + self._phases[genes] + 3 * (residues - 1))[:, None] + np.arange(3)
        pieces = np.searchsorted(self._piece_offsets, offsets, side="right") - 1
        within = offsets - self._piece_offsets[pieces]
        backwards, forwards = self._piece_stops[pieces] - 1 - within, self._piece_starts[pieces] + within
        return np.where(self.is_reverse[genes, None], backwards, forwards)

    def along(self, values: NDArray[Any]) -> NDArray[Any]:
        """Given a value for each cell, the three values of each codon."""
        return np.concatenate([values[:0], *(values[frame] for frame in self._frames)]).reshape(-1, 3)

    @cached_property
    def codons(self) -> NDArray[np.uint8]:
        """The reference's codons."""
        return codon_numbers(self.along(self.reference.bases), np.repeat(self.is_reverse, self._codon_counts))

    def per_gene(self, values: NDArray[Any]) -> Integers:
        """Given a whole number for each codon, each gene's sum."""
        sums, has_codons = np.zeros(len(self.genes), np.int64), self._codon_counts > 0
        sums[has_codons] = np.add.reduceat(values, self.codon_starts[:-1][has_codons], dtype=np.int32)
        return sums

    def sums_over_genes(self, values: NDArray[Any], dtype: type[np.number]) -> NDArray[Any]:
        """Given a value for each cell, the sum over each gene, coding or not."""
        ranges = zip(self._piece_starts.tolist(), self._piece_stops.tolist(), strict=True)
        sums = np.array([np.add.reduce(values[start:stop], dtype=dtype) for start, stop in ranges], dtype)
        return np.add.reduceat(sums, self._first_pieces[:-1])

    def callable_codons(self, is_callable: Flags) -> Flags:
        """The codons whose three cells are callable, but for starts, stops and those with an unknown base."""
        first, second, third = self.along(is_callable).T
        return first & second & third & self._is_sense

    def sites_of(self, is_counted: Flags) -> CallableSites:
        """Count the sites of the codons that `callable_codons` gave."""
        silent = (self.per_gene(changes * is_counted) for changes in self._silent_changes)
        return CallableSites(self.per_gene(is_counted), *silent)

    def callable_sites(self, is_callable: Flags) -> CallableSites:
        return self.sites_of(self.callable_codons(is_callable))

    @cached_property
    def _is_sense(self) -> Flags:
        is_sense = self._look_up(IS_SENSE)
        is_sense[self.codon_starts[:-1][self.has_start & (self._codon_counts > 0)]] = False
        return is_sense

    @cached_property
    def _silent_changes(self) -> list[NDArray[np.uint8]]:
        return [self._look_up(SYNONYMOUS_CHANGES[..., kind]) for kind in range(2)]

    def _look_up(self, table: NDArray[Any]) -> NDArray[Any]:
        """The entry of each codon in a table of bytes by [code, codon]."""
        found = np.zeros(len(self.codons), table.dtype)
        for code in np.unique(self.codes[self.is_translated]).tolist():
            own = np.frombuffer(self.codons.tobytes().translate(table[code].tobytes().ljust(256)), table.dtype)
            np.copyto(found, own, where=np.repeat(self.codes == code, self._codon_counts))
        return found

    @cached_property
    def _frames(self) -> list[slice | Integers]:
        """The cells of each translated gene's whole codons. Slices copy far faster than lists of cells do."""
        frames: list[slice | Integers] = []
        starts = self._piece_starts[self._first_pieces[:-1]].tolist()
        for gene, start, length in zip(self.genes, starts, (3 * self._codon_counts).tolist(), strict=True):
            if length and gene.parts:
                frames.append(gene.cells(self.reference)[gene.phase :][:length])
            elif length and gene.strand > 0:
                frames.append(slice(start + gene.phase, start + gene.phase + length))
            elif length:
                first = start + gene.last - gene.first - gene.phase
                frames.append(slice(first, first - length if first >= length else None, -1))
        return frames


def _readable_code(gene: Gene) -> int:
    """The gene's genetic code, or 0 if it cannot be translated."""
    return gene.code if gene.kind == CDS and gene.strand and gene.code and gene.code in KNOWN_CODES else 0
