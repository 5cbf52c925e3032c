"""A batch of reads as arrays."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

MAX_READ_LENGTH = 2000
LONG_READS = (
    f"has reads of over {MAX_READ_LENGTH} bases. These look like Nanopore or PacBio reads, and only short reads "
    "are profiled: the errors of long ones would pass for strain differences."
)

NO_CALL = 5
"""A read's N, and 6 its complement. Neither equals the reference's code for N, so an N never matches."""

SINGLE, FIRST_MATE, SECOND_MATE = 0, 1, 2


class Reads(NamedTuple):
    """`bases` holds the reads' codes with an N after each, then all of that reverse-complemented, then slack.

    `qualities` holds Phred scores in the same layout. A second mate follows its first.
    """

    bases: Bytes
    qualities: Bytes
    size: int
    """The cells of one strand."""
    starts: Integers
    lengths: Integers
    roles: Bytes
    name_hashes: NDArray[np.uint32]


class BatchKind(NamedTuple):
    """The file of a batch's first reads, and whether each has a mate beside it.

    `surplus` reads outlasted their mates' file. `joined` mates were one record.
    """

    path: Path
    paired: bool
    surplus: bool
    joined: bool


class UndecodedReads(Protocol):
    """Reads that are still to be decoded, which any thread may do."""

    @property
    def kind(self) -> BatchKind: ...

    def forward_reads(self) -> Reads:
        """The reads, with their reverse complements not yet filled in."""
