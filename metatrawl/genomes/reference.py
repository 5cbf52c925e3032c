"""A genome's sequence and genes, laid on one axis.

The axis holds the scaffolds sorted by name as text, with one empty cell between neighbours, as ZipStrain's
matrices do. Position `pos` (from 1) of scaffold `i` is cell `starts[i] + pos - 1`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

BASES = "ACGT"
UNKNOWN = 4
"""The code of anything but A, C, G and T (0 to 3): N, IUPAC codes, and the cell between scaffolds."""
CDS, PSEUDOGENE = "CDS", "pseudogene"

_CODES = bytes(BASES.index(letter) if (letter := chr(byte).upper()[0]) in BASES else UNKNOWN for byte in range(256))
_LETTERS = (BASES + "N").encode().ljust(256, b"N")


def encode_bases(letters: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(letters.translate(_CODES), np.uint8)


def decode_bases(codes: NDArray[np.uint8]) -> bytes:
    return codes.tobytes().translate(_LETTERS)


def _digest(description: object, *arrays: NDArray) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Reference:
    """A genome's sequence.

    A `partial` one was pieced together from imported profiles, and may lack bases and scaffold ends.
    """

    scaffolds: tuple[str, ...]
    lengths: NDArray[np.int64]
    bases: NDArray[np.uint8]
    partial: bool = False

    @classmethod
    def from_scaffolds(cls, codes: Mapping[str, NDArray[np.uint8]], partial: bool = False) -> Self:
        names = tuple(sorted(codes))
        gap = np.array([UNKNOWN], np.uint8)
        bases = np.concatenate([part for name in names for part in (gap, codes[name])][1:])
        return cls(names, np.array([len(codes[name]) for name in names], np.int64), bases, partial)

    @cached_property
    def id(self) -> str:
        """A hash of the content."""
        return _digest([self.scaffolds, self.lengths.tolist(), self.partial], self.bases)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths + 1) - self.lengths - 1

    @cached_property
    def scaffold_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.scaffolds)}

    @property
    def genome_length(self) -> int:
        """Bases, without the cells between scaffolds."""
        return int(self.lengths.sum())

    def scaffold_bases(self, index: int) -> NDArray[np.uint8]:
        return self.bases[self.starts[index] : self.starts[index] + self.lengths[index]]

    def locate(self, cells: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The scaffold index and the position (from 1) of cells of the axis."""
        scaffold = np.searchsorted(self.starts, cells, side="right") - 1
        return scaffold, cells - self.starts[scaffold] + 1


class Gene(NamedTuple):
    """One gene. Positions count from 1 and include both ends."""

    name: str
    scaffold: str
    first: int
    last: int
    strand: int = 0
    """1 or -1, or 0 if it is not known."""
    kind: str = CDS
    """CDS, pseudogene, tRNA, rRNA, tmRNA or ncRNA."""
    phase: int = 0
    """How many bases come before the first whole codon."""
    partial_start: bool = False
    """Whether the gene's 5' end is missing. `partial_end` says the same of its 3' end."""
    partial_end: bool = False
    code: int | None = None
    """NCBI's number of the genetic code."""
    symbol: str | None = None
    product: str | None = None
    parts: tuple[tuple[int, int], ...] = ()
    """Only for a joined gene: each piece's first and last position, in the order of the forward strand."""

    @property
    def pieces(self) -> tuple[tuple[int, int], ...]:
        return self.parts or ((self.first, self.last),)

    def cells(self, reference: Reference) -> NDArray[np.int64]:
        """The cells of the axis that the gene reads, from its 5' end. On strand -1 their bases are complemented."""
        positions = np.concatenate([np.arange(first - 1, last) for first, last in self.pieces])
        return reference.starts[reference.scaffold_index[self.scaffold]] + positions[:: self.strand or 1]


@dataclass(frozen=True, eq=False)
class Genes:
    """Gene ranges in axis order. Positions count from 1 and include both ends. Genes may overlap.

    `details` has all that the genes' file said of each. No count or statistic depends on it, so it is not in the id.
    """

    names: tuple[str, ...]
    scaffolds: tuple[str, ...]
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    details: tuple[Gene, ...] = ()

    @classmethod
    def from_ranges(cls, ranges: Iterable[tuple[str, str, int, int]]) -> Self:
        """From (gene, scaffold, first, last) in any order."""
        rows = sorted(ranges, key=lambda row: (*row[1:], row[0]))
        names, scaffolds, first, last = zip(*rows, strict=True) if rows else ((), (), (), ())
        return cls(names, scaffolds, np.array(first, np.int64), np.array(last, np.int64))

    @classmethod
    def from_genes(cls, genes: Iterable[Gene]) -> Self:
        """From genes in any order, keeping their details."""
        details = tuple(sorted(genes, key=lambda gene: (gene.scaffold, gene.first, gene.last, gene.name)))
        return replace(cls.from_ranges(gene[:4] for gene in details), details=details)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def id(self) -> str:
        """A hash of the names and places."""
        return _digest([self.names, self.scaffolds], self.first, self.last)

    def cells(self, reference: Reference) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each gene's first cell and the cell after its last, on a reference that holds all of them."""
        starts = reference.starts[np.array([reference.scaffold_index[name] for name in self.scaffolds], np.int64)]
        return starts + self.first - 1, starts + self.last


@dataclass(frozen=True)
class Genome:
    name: str
    reference: Reference
    genes: Genes | None = None
