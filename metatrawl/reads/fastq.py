"""Streaming FASTQ files as batches. Nothing is unpacked to disk, and memory does not grow with the reads."""

import io
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from metatrawl.compressed import open_compressed
from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.parallel import ahead
from metatrawl.reads import fastq_kernels as kernels
from metatrawl.reads.batch import LONG_READS, MAX_READ_LENGTH, SINGLE, Bytes, Integers, Reads
from metatrawl.reads.sources import ReadFiles
from metatrawl.simd import WIDTH

BLOCK_BYTES = 1 << 20
_SLACK = 4 * WIDTH
_FAULTS = {
    kernels.NO_NAME: "does not start with '@'; reads must be FASTQ",
    kernels.NO_PLUS: "has no '+' on its third line",
    kernels.UNEQUAL_LENGTHS: "has unequal numbers of bases and qualities; the file may be cut short",
}


@dataclass(frozen=True)
class Block:
    """Whole records of one file, still as text."""

    path: Path
    text: Bytes
    records: Integers

    def split(self, count: int) -> tuple["Block", "Block | None"]:
        rest = replace(self, records=self.records[count:]) if count < len(self.records) else None
        return replace(self, records=self.records[:count]), rest


@dataclass(frozen=True)
class TextBatch:
    """Records of one file, or equally many of two files of mates. `surplus` ones outlasted their mates' file."""

    first: Block
    second: Block | None = None
    surplus: bool = False

    def reads(self) -> Reads:
        first, second = self.first, self.second
        records = np.hstack([first.records, second.records]).reshape(-1, 4) if second else first.records
        roles = np.full(len(records), SINGLE, np.uint8)
        if second:
            kernels.assign_roles(first.text, first.records, second.text, second.records, roles)
        lengths = records[:, kernels.LENGTH].copy()
        ends = np.cumsum(lengths + 1)
        starts, size = ends - lengths - 1, int(ends[-1])
        bases, qualities = np.empty((2, 2 * size + _SLACK), np.uint8)
        name_hashes = np.empty(len(records), np.uint32)
        kernels.gather((first.text, (second or first).text), records, starts, bases, qualities, name_hashes)
        if kernels.encode(bases, qualities, size) < 0:
            files = f"{first.path} or {second.path}" if second else first.path
            raise InputError(f"{files} has a quality line with a character that is no Phred score")
        kernels.mirror(bases[:size], bases[size : 2 * size], 3)
        kernels.mirror(qualities[:size], qualities[size : 2 * size], 0)
        return Reads(bases, qualities, size, starts, lengths, roles, name_hashes)


def text_batches(files: ReadFiles, read_ahead: bool = False) -> Generator[TextBatch]:
    """All of a sample's records. With `read_ahead`, each open file is inflated by a thread of its own."""
    for paths in (*files.pairs, *((path,) for path in files.singles)):
        with ExitStack() as stack:
            streams = [stack.enter_context(closing(ahead(_blocks(p)) if read_ahead else _blocks(p))) for p in paths]
            yield from _side_by_side(*streams) if len(streams) == 2 else map(TextBatch, streams[0])


def _side_by_side(firsts: Iterator[Block], seconds: Iterator[Block]) -> Iterator[TextBatch]:
    first, second = next(firsts, None), next(seconds, None)
    if (lone := first or second) and not (first and second):
        raise InputError(f"{lone.path} has reads, but the file of their mates is empty")
    while first and second:
        count = min(len(first.records), len(second.records))
        (first_part, first), (second_part, second) = first.split(count), second.split(count)
        yield TextBatch(first_part, second_part)
        first, second = first or next(firsts, None), second or next(seconds, None)
    while block := first or second:
        yield TextBatch(block, surplus=True)
        first, second = next(firsts, None), next(seconds, None)


def _blocks(path: Path) -> Generator[Block]:
    with open_compressed(path) as file:
        if path.suffix in (".gz", ".bz2", ".xz", ".zst") and not path.stat().st_size:
            raise EOFError("it has no bytes")
        yield from _parse(path, cast(io.BufferedIOBase, file))


def _parse(path: Path, file: io.BufferedIOBase) -> Iterator[Block]:
    left_over, records_before, ended = np.empty(0, np.uint8), 0, False
    while not ended:
        text = np.empty(len(left_over) + BLOCK_BYTES + _SLACK, np.uint8)
        text[: len(left_over)] = left_over
        size = len(left_over) + file.readinto(text[len(left_over) : -_SLACK].data)
        if ended := size == len(left_over):
            text[size] = ord("\n")
            size += 1
        records = np.empty((size // len(b"@\n\n+\n\n") + 1, 4), np.int64)
        count, end, fault = kernels.find_records(text, size, records)
        records_before += count
        left_over = text[end:size]
        if fault:
            raise InputError(f"{path}: record {records_before + 1} {_FAULTS[fault]}")
        if records[:count, kernels.LENGTH].max(initial=0) > MAX_READ_LENGTH or len(left_over) > 10 * MAX_READ_LENGTH:
            raise UnsupportedReadsError(f"{path} {LONG_READS}")
        if count:
            yield Block(path, text, records[:count].copy())
    if len(left_over):
        raise InputError(f"{path} is cut short: it ends inside record {records_before + 1}")
