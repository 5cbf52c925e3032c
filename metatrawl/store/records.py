"""Where a sample's counts lie in the store. The catalog keeps this, so it must load without NumPy and Arrow."""

from dataclasses import dataclass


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
