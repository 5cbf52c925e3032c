"""Bringing together the mates of a file of alignments, which may lie far apart or never come."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.profile import alignments as sam
from metatrawl.profile.spill import Spill
from metatrawl.reads.bam import BamRecords
from metatrawl.reads.batch import MAX_READ_LENGTH, Integers

_NO_OVERLAP = sam.ADDS_NO_BASES | sam.SUPPLEMENTARY | sam.MATE_UNMAPPED
_PARTS = 512


@dataclass(frozen=True)
class MatedRecords:
    """`mates` has the index of a proper mate that may overlap, or -1.

    `name_lengths` leave out the endings by which the names of such mates differ.
    """

    records: BamRecords
    mates: Integers
    name_lengths: Integers

    def without(self, left_out: NDArray[np.bool_]) -> "MatedRecords":
        """Leave out some records that have no mate here."""
        mates = np.where(self.mates < 0, -1, np.cumsum(~left_out)[self.mates] - 1)
        return MatedRecords(self.records[~left_out], mates[~left_out], self.name_lengths[~left_out])


def overlapping_mates(records: BamRecords) -> tuple[MatedRecords, NDArray[np.bool_]]:
    """Pair the records whose proper mates may overlap them. Also flags those whose mate is not among these records."""
    heads = records.heads
    near = np.abs(heads["mate_position"].astype(np.int64) - heads["position"]) <= 2 * MAX_READ_LENGTH
    may_overlap = (heads["flags"] & (sam.PROPER_PAIR | _NO_OVERLAP) == sam.PROPER_PAIR) & near & (heads["length"] > 0)
    chosen, mates = np.flatnonzero(may_overlap), np.full(len(records), -1)
    name_lengths = records.name_lengths()
    mates[chosen] = np.append(chosen, -1)[records.mates(chosen, name_lengths[chosen])]
    left = chosen[mates[chosen] < 0]
    suffixed, name_lengths[left] = records.suffixed_mates(left, name_lengths[left])
    mates[left] = np.append(left, -1)[suffixed]
    return MatedRecords(records, mates, name_lengths), may_overlap & (mates < 0)


class LateMates:
    """Records that have waited too long for their mates. They are kept in scratch, in parts by their names."""

    def __init__(self, scratch: Path) -> None:
        self._spill = Spill(scratch, _PARTS, np.uint8)

    def add(self, records: BamRecords) -> None:
        parts = records.fragment_hashes() % _PARTS
        order = np.argsort(parts, kind="stable")
        records, firsts = records[order], np.searchsorted(parts[order], np.arange(_PARTS + 1))
        bounds = np.append(0, np.cumsum(4 + records.heads["size"], dtype=np.int64))[firsts]
        self._spill.write(np.frombuffer(records.as_bytes(), np.uint8), bounds)

    def batches(self) -> Iterator[MatedRecords]:
        for part in range(_PARTS):
            if lots := [text for text, _ in self._spill.read(part, part)]:
                yield overlapping_mates(BamRecords.find(np.concatenate(lots))[0])[0]
