"""Where a sample's results lie in the store. The catalog keeps this, so it must load without NumPy and Arrow."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class StoredGenome:
    """Where one genome lies in a sample's file. `digest` changes whenever its counts or reference do."""

    genome: str
    reference_id: str
    genes_id: str | None
    slot: int
    digest: str
    positions: int
    max_depth: int


@dataclass(frozen=True)
class ProfileFile:
    """A sample's file, relative to the store. An empty sample has none."""

    path: str | None
    genomes: tuple[StoredGenome, ...]


class GenePart(NamedTuple):
    """Where the statistics of one genome's `genes` lie in a sample's file. Without `genes_id`, the part names them."""

    sample_id: str
    genome: str
    file: str
    start: int
    size: int
    digest: str
    genes_id: str | None
    genes: int
