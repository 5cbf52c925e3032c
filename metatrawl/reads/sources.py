"""Where a sample's reads are."""

from dataclasses import dataclass, field
from pathlib import Path

FASTA_AS_READS = "is FASTA, which has no qualities; reads must be FASTQ. For an isolate, use samples add-assembly"


@dataclass(frozen=True)
class ReadFiles:
    """FASTQ files, plain or compressed: files of mates side by side, and files on their own.

    One of the `singles` may prove to hold mates too. The `labelled_paired` ones should, by an archive's word.
    `strategy` and `library_source` are what a sheet says of the library, for registering.
    """

    pairs: tuple[tuple[Path, Path], ...] = ()
    singles: tuple[Path, ...] = ()
    labelled_paired: tuple[Path, ...] = field(default=(), compare=False)
    strategy: str = field(default="", compare=False)
    library_source: str = field(default="", compare=False)

    @property
    def paths(self) -> list[Path]:
        return [path for pair in self.pairs for path in pair] + list(self.singles)


@dataclass(frozen=True)
class PackedCopy:
    """A place on scratch for a packed copy of reads, and the bytes that it may take. A file there is whole."""

    path: Path
    room: int


@dataclass(frozen=True)
class AlignmentFile:
    """A BAM or CRAM file that the user made, in any order."""

    path: Path


@dataclass(frozen=True)
class AssemblyFile:
    """The FASTA file of one isolate's genome, plain or compressed."""

    path: Path


LocalSource = ReadFiles | AlignmentFile | AssemblyFile
