"""What the first reads of a FASTQ file say of it, where its name leaves doubt."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from metatrawl.errors import InputError
from metatrawl.io.compressed import open_compressed

_READS = 200
_JOINED_COMMENT = re.compile(rb"([._/]?[123]?:[YN]:|[._/]?length=|#).*")
_MATE_ENDING = re.compile(rb"[/._:-]R?[123fr]$", re.IGNORECASE)
_ILLUMINA = re.compile(rb"@[^:]+:\d+:(?P<flowcell>[\w-]+):(?P<lane>\d):\d+:\d+:\d+")
_FIRST_MATE = re.compile(rb"/1(\s|$)|\s1:[YN]:")
_OF_A_RUN = re.compile(rb"@[SED]RR\d+\.")


@dataclass(frozen=True)
class FirstReads:
    headers: list[bytes]
    sequences: list[bytes]

    @classmethod
    def of(cls, path: Path) -> Self:
        with open_compressed(path) as file:
            lines = [line.strip() for line in islice(file, 4 * _READS)]
        if any(lines) and not lines[0].startswith(b"@"):
            raise InputError(f"{path} is not a FASTQ file: it does not begin with @")
        whole = [(header, bases) for header, bases in zip(lines[::4], lines[1::4], strict=False) if header]
        return cls([header for header, _ in whole], [bases for _, bases in whole])

    @property
    def names(self) -> list[bytes]:
        return [_JOINED_COMMENT.sub(b"", header.split()[0]) for header in self.headers]

    @property
    def flowcell_and_lane(self) -> tuple[str, str] | None:
        found = _ILLUMINA.match(self.headers[0]) if self.headers else None
        return (found["flowcell"].decode(), found["lane"].decode()) if found else None

    @property
    def are_of_a_run(self) -> bool:
        return all(map(_OF_A_RUN.match, self.headers))

    @property
    def are_first_mates(self) -> bool:
        """Whether the names say so, as those of single-end reads do too."""
        return all(map(_FIRST_MATE.search, self.headers))

    def shares_names_with(self, other: Self) -> bool:
        """As mates do, even if a filter has dropped some of each file."""
        ours, theirs = set(self.names), set(other.names)
        unmarked = [{_MATE_ENDING.sub(b"", name) for name in names} for names in (ours, theirs)]
        shared = max(len(ours & theirs), len(unmarked[0] & unmarked[1]))
        return shared > min(len(ours), len(theirs)) / 4

    def shares_reads_with(self, other: Self) -> bool:
        """As a trimmed copy does: most reads have the same name, and one's bases lie within the other's."""
        theirs = dict(zip(other.names, other.sequences, strict=True))
        both = [(bases, theirs[name]) for name, bases in zip(self.names, self.sequences, strict=True) if name in theirs]
        return sum(one in two or two in one for one, two in both) > min(len(self.headers), len(theirs)) / 2
