"""Where a sample's reads are."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadFiles:
    """FASTQ files, plain or compressed: files of mates side by side, and files of single reads or orphans."""

    pairs: tuple[tuple[Path, Path], ...] = ()
    singles: tuple[Path, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [path for pair in self.pairs for path in pair] + list(self.singles)


@dataclass(frozen=True)
class AlignmentFile:
    """A BAM or CRAM file that the user made, in any order."""

    path: Path
