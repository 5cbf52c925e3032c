"""The one counter that every engine feeds. Its result does not depend on threads, batches or their order."""

import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.profile import counter_kernels as kernels
from metatrawl.profile.alignments import (
    ADDS_NO_BASES,
    PAIRED,
    PROPER_PAIR,
    SECONDARY,
    SUPPLEMENTARY,
    Alignments,
    Records,
    reach_identity,
)
from metatrawl.profile.duplicate_kernels import counted_fragments, fragment_keys
from metatrawl.profile.duplicates import Copies, find_copies
from metatrawl.profile.fragments import FragmentList
from metatrawl.profile.linking import TraceList
from metatrawl.profile.spill import GroupingSpill, by_part
from metatrawl.profile.target import MappingTarget
from metatrawl.profile.totals import GenomeTotals
from metatrawl.reads.batch import Integers
from metatrawl.settings.counting import ReadFilters
from metatrawl.store.counts import GenomeCounts

_PART_BITS = 18
"""The events of so many bits' worth of cells are read back together."""
_PART_SHIFT = _PART_BITS + kernels.EVENT_BITS


def passes_filters(records: Records, filters: ReadFilters) -> NDArray[np.bool_]:
    """Flag the records that pass the user's filters on mapping quality, identity and pairing."""
    kept = (records["mapq"] >= filters.min_mapq) & reach_identity(records, filters.min_read_ani)
    if filters.read_inclusion == "paired":
        kept &= records["mate_on_scaffold"] | (records["flags"] & PAIRED == 0)
    elif filters.read_inclusion == "proper-pairs":
        kept &= records["mate_on_scaffold"] & (records["flags"] & PROPER_PAIR != 0)
    return kept


def _is_primary(records: Records) -> NDArray[np.bool_]:
    return records["flags"] & (SECONDARY | SUPPLEMENTARY) == 0


class Counter:
    """Base counts of one sample over a target. Any number of threads may `add` at once.

    It holds one byte for each base of the target. What grows with the reads goes to nameless files in `scratch`.

    Duplicates are known only when all reads have been added. So the counter lists the fragments that it counts, and
    if it then finds copies there, the engine gives it those reads again to `take_back`.
    """

    def __init__(
        self, target: MappingTarget, filters: ReadFilters, scratch: Path, collect_linkage: bool = False
    ) -> None:
        self.target, self.filters = target, filters
        self.reads_mapped = self.reads_filtered = self.reads_duplicate = 0
        self._fragments = FragmentList(scratch) if filters.remove_duplicates else None
        self._steps = np.zeros(len(target.axis.bases), np.int8)
        parts = (len(self._steps) >> _PART_BITS) + 1
        self._events = GroupingSpill(scratch, parts, np.uint32, by_part(lambda events: events >> _PART_SHIFT))
        self.traces = TraceList(scratch, target) if collect_linkage else None
        self._lock = threading.Lock()

    def add(self, alignments: Alignments) -> None:
        """Count a batch. Its bases and qualities are changed where mates overlap."""
        records = alignments.records
        kept = passes_filters(records, self.filters)
        self._count(alignments, kept, subtract=False)
        if self._fragments:
            self._fragments.add(*counted_fragments(alignments, kept))
        primary = _is_primary(records)
        with self._lock:
            self.reads_mapped += int(np.count_nonzero(primary))
            self.reads_filtered += int(np.count_nonzero(primary & ~kept))

    def find_copies(self) -> Copies | None:
        """The PCR copies among all that was added, if there are any to remove."""
        return find_copies(self._fragments) if self._fragments else None

    def take_back(self, copies: Copies, alignments: Alignments) -> None:
        """Undo the counting of the copies among these alignments, which must be as they were when first added."""
        records = alignments.records
        counted = passes_filters(records, self.filters) & (records["flags"] & ADDS_NO_BASES == 0)
        taken = counted & copies.include(fragment_keys(alignments), records["name_hash"])
        self._count(alignments, taken, subtract=True)
        reads = int(np.count_nonzero(taken & _is_primary(records)))
        with self._lock:
            self.reads_duplicate += reads
            self.reads_filtered += reads

    def _count(self, alignments: Alignments, kept: NDArray[np.bool_], subtract: bool) -> None:
        kernels.merge_overlaps(alignments, kept)
        notes = kernels.BatchNotes.room_for(alignments)
        bases, min_baseq = self.target.axis.bases, self.filters.min_baseq
        count, traced = kernels.count_reads(alignments, kept, bases, min_baseq, int(subtract), self._steps, notes)
        self._events.add(notes.events[:count].copy())
        if self.traces:
            self.traces.add(notes.traces[:traced].copy())

    def totals(self, index: int) -> GenomeTotals:
        """All that was counted on the target's genome at `index`. Threads may ask at once, when the adding is over."""
        reference, begin = self.target.references[index], self.target.offsets[index]
        end = begin + len(reference.bases)
        return GenomeTotals.of(reference, self._steps[begin:end], lambda: self._events_around(begin, end))

    def genome_counts(self, index: int) -> GenomeCounts:
        """The depth and base counts of the target's genome at `index`."""
        return self.totals(index).counts()

    def _events_around(self, begin: int, end: int) -> Iterator[Integers]:
        """The events of these cells and of some beside them, with their cells counted from `begin`."""
        first, last = begin >> _PART_BITS, end >> _PART_BITS
        origins = (np.arange(first, last + 1) << _PART_SHIFT) - (begin << kernels.EVENT_BITS)
        for stored, sizes in self._events.read(first, last):
            events = np.repeat(origins, sizes)
            events += stored & np.uint32((1 << _PART_SHIFT) - 1)
            yield events
