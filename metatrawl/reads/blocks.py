"""One FASTQ file as blocks of whole records. A file that is not FASTQ to its very end raises an error."""

import io
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.io.compressed import open_compressed
from metatrawl.kernels.simd import WIDTH
from metatrawl.reads import fastq_kernels as kernels
from metatrawl.reads.batch import LONG_READS, MAX_READ_LENGTH, Bytes, Integers
from metatrawl.reads.endings import ZEROS, fault_at_end
from metatrawl.reads.sources import FASTA_AS_READS

BLOCK_BYTES = 1 << 20
SLACK = 4 * WIDTH
_LONGEST_RECORD = 10 * MAX_READ_LENGTH
_LONG_READ = re.compile(rb"@.*\n[A-Za-z]{%d}" % (MAX_READ_LENGTH + 1))
_FAULTS = {
    kernels.NO_NAME: "does not start with '@'; reads must be FASTQ",
    kernels.NO_PLUS: "has no '+' on its third line",
    kernels.UNEQUAL_LENGTHS: "has unequal numbers of bases and qualities; the file may be cut short",
}
_OTHER_FORMATS = {
    b">": FASTA_AS_READS,
    b"<": "is a web page, not FASTQ; its download probably failed",
    (b"BAM\1", b"CRAM", b"@HD\t", b"@SQ\t"): "holds alignments, not FASTQ; register it with `samples add-bam`",
}


@dataclass(frozen=True)
class Block:
    """Whole records of one file, still as text."""

    path: Path
    text: Bytes
    records: Integers

    def __getitem__(self, chosen: NDArray | slice) -> "Block":
        return replace(self, records=np.ascontiguousarray(self.records[chosen]))

    def split(self, count: int) -> tuple["Block", "Block | None"]:
        return self[:count], self[count:] if count < len(self.records) else None

    def sequences(self) -> list[str]:
        text = self.text.tobytes().decode("latin-1")
        starts, lengths = self.records[:, kernels.SEQUENCE], self.records[:, kernels.LENGTH]
        return [text[start:end] for start, end in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)]

    def followed_by(self, later: "Block") -> "Block":
        """One block of both, with a copy of their text."""
        begin = self.records[0, kernels.NAME]
        end = self.records[-1, kernels.QUALITY] + self.records[-1, kernels.LENGTH]
        offsets = np.arange(4) != kernels.LENGTH
        records = np.concatenate([self.records - begin * offsets, later.records + (end - begin) * offsets])
        return Block(self.path, np.concatenate([self.text[begin:end], later.text]), records)


def read_blocks(path: Path) -> Generator[Block]:
    with open_compressed(path) as file:
        if path.is_file():  # one that is not compressed as its name says would only be called damaged
            with path.open("rb") as raw:
                _refuse_other_formats(path, raw.read(WIDTH))
        if fault := fault_at_end(path):
            raise EOFError(fault)
        yield from _parse(path, cast(io.BufferedIOBase, file))


def _parse(path: Path, file: io.BufferedIOBase) -> Iterator[Block]:
    left_over, records_before, ended = np.empty(0, np.uint8), 0, False
    while not ended:
        text = np.empty(len(left_over) + BLOCK_BYTES + SLACK, np.uint8)
        text[: len(left_over)] = left_over
        size = len(left_over) + file.readinto(text[len(left_over) : -SLACK].data)
        if ended := size == len(left_over):
            text[size] = ord("\n")
            size += 1
        if not records_before:
            _refuse_other_formats(path, text[: min(size, WIDTH)].tobytes())
        if not text[:size].min():
            raise InputError(f"{path} is damaged: {ZEROS}")
        records = np.empty((size // len(b"@\n\n+\n\n") + 1, 4), np.int64)
        count, end, fault = kernels.find_records(text, size, records)
        records_before += count
        left_over = text[end:size]
        if fault:
            raise InputError(f"{path}: record {records_before + 1} {_FAULTS[fault]}")
        if (endless := len(left_over) > _LONGEST_RECORD) and not _LONG_READ.match(left_over.tobytes()):
            raise InputError(f"{path} is damaged: record {records_before + 1} has a line without end")
        if endless or records[:count, kernels.LENGTH].max(initial=0) > MAX_READ_LENGTH:
            raise UnsupportedReadsError(f"{path} {LONG_READS}")
        if count:
            yield Block(path, text, records[:count].copy())
    if len(left_over):
        raise InputError(f"{path} is cut short: it ends inside record {records_before + 1}")


def _refuse_other_formats(path: Path, beginning: bytes) -> None:
    for signs, cause in _OTHER_FORMATS.items():
        if beginning.lstrip().startswith(cast(bytes, signs)):
            raise InputError(f"{path} {cause}")
