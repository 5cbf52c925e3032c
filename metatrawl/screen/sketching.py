"""All of a sample's reads as one sketch: the k-mers that sylph would sample, counted without duplicate reads."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from metatrawl.kernels.simd import WIDTH
from metatrawl.reads.blocks import Block
from metatrawl.reads.fastq import TextBatch, text_batches
from metatrawl.reads.fastq_kernels import LENGTH
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen import sketch_kernels as kernels
from metatrawl.screen.contents import Sampling
from metatrawl.screen.sketch_kernels import Words
from metatrawl.screen.sylph_files import ENTRY, write_sample

SIGHTINGS_IN_MEMORY = 1 << 22
_RANGE_BITS = 8
_SIGHTING_BYTES = 16


def sketch_reads(
    reads: ReadFiles,
    sampling: Sampling,
    output: Path,
    threads: int = 1,
    check: Callable[[TextBatch], None] = lambda _: None,
) -> None:
    """Write the sketch in sylph's format, sorted by hash. `check` sees each batch, and may stop the work by raising."""
    with tempfile.TemporaryFile(dir=output.parent) as spill, closing(text_batches(reads, threads > 1)) as batches:
        tally, sampler = _Tally(sampling, spill), _Sampler(sampling)
        for batch in batches:
            check(batch)
            tally.add(sampler.sightings(batch))
        with output.open("wb") as file:
            write_sample(file, tally.counts(), sampling)


class _Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._k, self._limit = sampling.k, np.uint64(sampling.limit)
        self._room = np.empty((0, 2), np.uint64)

    def sightings(self, batch: TextBatch) -> Words:
        mates = [_packed(block) for block in (batch.first, batch.second) if block]
        # A read of one repeated letter may have all its k-mers sampled. Room that is never written takes no memory.
        if (most := sum(len(packed.rising) for packed in mates) * kernels.WORD_BASES) > len(self._room):
            self._room = np.empty((2 * most, 2), np.uint64)
        if batch.second:
            count = kernels.sample_pairs(mates[0], mates[1], self._k, self._limit, self._room)
        else:
            count = kernels.sample_singles(mates[0], self._k, self._limit, self._room)
        return self._room[:count].copy()


def _packed(block: Block) -> kernels.Packed:
    lengths = block.records[:, LENGTH].copy()
    words = (lengths + WIDTH - 1) // WIDTH * (WIDTH // kernels.WORD_BASES)
    ends = np.cumsum(words)
    rising, falling = np.empty((2, int(ends[-1]) + 1), np.uint64)
    packed = kernels.Packed(rising, falling, ends - words, lengths)
    kernels.pack(block.text, block.records, packed)
    return packed


class _Tally:
    """Counts one range of hashes at a time. Until then sightings wait in a file, so memory does not grow with them."""

    def __init__(self, sampling: Sampling, spill: BinaryIO) -> None:
        self._shift, self._spill = sampling.limit.bit_length() - _RANGE_BITS, spill
        self._waiting: list[Words] = []
        self._number_waiting = 0
        self._offsets: list[NDArray[np.int64]] = []
        """For each lot in the file, where each of its ranges begins."""

    def add(self, sightings: Words) -> None:
        self._waiting.append(sightings)
        self._number_waiting += len(sightings)
        if self._number_waiting >= SIGHTINGS_IN_MEMORY:
            grouped, bounds = self._take_waiting()
            self._offsets.append(self._spill.tell() + bounds * _SIGHTING_BYTES)
            self._spill.write(grouped.data)

    def counts(self) -> Iterator[NDArray]:
        """Yield the entries of each range, in order."""
        self._spill.flush()
        last, bounds = self._take_waiting()
        for part in range(len(bounds) - 1):
            lots = [self._read(offsets[part], offsets[part + 1]) for offsets in self._offsets]
            if len(sightings := np.concatenate([*lots, last[bounds[part] : bounds[part + 1]]])):
                yield _counted(sightings)

    def _take_waiting(self) -> tuple[Words, NDArray[np.int64]]:
        sightings = np.concatenate([np.empty((0, 2), np.uint64), *self._waiting])
        self._waiting, self._number_waiting = [], 0
        grouped, bounds = np.empty_like(sightings), np.zeros((1 << _RANGE_BITS) + 1, np.int64)
        kernels.group_by_range(sightings, self._shift, bounds, grouped)
        return grouped, bounds

    def _read(self, begin: int, end: int) -> Words:
        return np.frombuffer(os.pread(self._spill.fileno(), end - begin, begin), np.uint64).reshape(-1, 2)


def _counted(sightings: Words) -> NDArray:
    slots = 1 << (len(sightings) * 3 // 2).bit_length()
    inverted, counts = np.zeros(slots, np.uint64), np.zeros(slots, np.uint32)
    kernels.count_without_copies(sightings, inverted, counts, np.zeros(2 * slots, np.uint64))
    used = np.flatnonzero(counts > 0)
    used = used[np.argsort(~inverted[used])]
    entries = np.empty(len(used), ENTRY)
    entries["hash"], entries["count"] = ~inverted[used], counts[used]
    return entries
