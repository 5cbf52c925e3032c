"""Streaming FASTQ files as batches. Nothing is unpacked to disk, and memory does not grow with the reads."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from metatrawl.errors import InputError
from metatrawl.process.parallel import ahead
from metatrawl.reads import fastq_kernels as kernels
from metatrawl.reads.batch import SINGLE, BatchKind, Reads
from metatrawl.reads.blocks import Block, read_blocks
from metatrawl.reads.joined import Joint, find_joint
from metatrawl.reads.repeats import DistantMates, refuse_copy
from metatrawl.reads.sources import ReadFiles
from metatrawl.reads.strands import room_for, with_other_strand


@dataclass(frozen=True)
class TextBatch:
    """Single reads, or equally many first and second mates. `BatchKind` explains the rest."""

    first: Block
    second: Block | None = None
    surplus: bool = False
    joined: bool = False

    def __len__(self) -> int:
        return len(self.first.records) * (2 if self.second else 1)

    @property
    def kind(self) -> BatchKind:
        return BatchKind(self.first.path, self.second is not None, self.surplus, self.joined)

    def reads(self) -> Reads:
        """Decode the text into arrays."""
        return with_other_strand(self.forward_reads())

    def forward_reads(self) -> Reads:
        first, second = self.first, self.second
        records = np.hstack([first.records, second.records]).reshape(-1, 4) if second else first.records
        roles = np.full(len(records), SINGLE, np.uint8)
        if second:
            kernels.assign_roles(first.text, first.records, second.text, second.records, roles)
        reads = room_for(records[:, kernels.LENGTH].copy(), roles, np.empty(len(records), np.uint32))
        texts = first.text, (second or first).text
        kernels.gather(texts, records, reads.starts, reads.bases, reads.qualities, reads.name_hashes)
        if kernels.encode(reads.bases, reads.qualities, reads.size) < 0:
            files = f"{first.path} or {second.path}" if second and second.path != first.path else first.path
            raise InputError(f"{files} has a quality line with a character that is no Phred score")
        return reads


def text_batches(files: ReadFiles, read_ahead: bool = False) -> Generator[TextBatch]:
    """All of a sample's records. With `read_ahead`, each open file is inflated by a thread of its own."""

    def blocks(path: Path) -> Generator[Block]:
        return ahead(read_blocks(path)) if read_ahead else read_blocks(path)

    for paths in (*files.pairs, *((path,) for path in files.singles)):
        with ExitStack() as stack:
            streams = [stack.enter_context(closing(blocks(path))) for path in paths]
            yield from _side_by_side(*streams) if len(streams) == 2 else _of_one_file(streams[0])


def has_mates(files: ReadFiles) -> bool:
    """Whether there are two files of mates, or one file that begins mostly with mates."""

    def begins_with_mates(path: Path) -> bool:
        with closing(text_batches(ReadFiles(singles=(path,)))) as batches:
            return sum(len(batch) if batch.second else -len(batch) for batch in islice(batches, 2)) > 0

    return bool(files.pairs) or any(map(begins_with_mates, files.singles))


def _side_by_side(firsts: Iterator[Block], seconds: Iterator[Block]) -> Iterator[TextBatch]:
    """Batch two files of mates record by record. What one has beyond the other's end becomes single reads."""
    first, second = next(firsts, None), next(seconds, None)
    if (lone := first or second) and not (first and second):
        raise InputError(f"{lone.path} has reads, but the file of their mates is empty")
    if first and second:
        refuse_copy(first, second)
    while first and second:
        count = min(len(first.records), len(second.records))
        (first_part, first), (second_part, second) = first.split(count), second.split(count)
        yield TextBatch(first_part, second_part)
        first, second = first or next(firsts, None), second or next(seconds, None)
    while block := first or second:
        yield TextBatch(block, surplus=True)
        first, second = next(firsts, None), next(seconds, None)


def _of_one_file(blocks: Iterator[Block]) -> Iterator[TextBatch]:
    """A file on its own may hold single reads, mates that follow each other, or mates joined in one record."""
    joint, blocks = find_joint(blocks)
    return filter(len, _parted(blocks, joint) if joint else _interleaved(blocks))


def _parted(blocks: Iterable[Block], joint: Joint) -> Iterator[TextBatch]:
    """Cut the joined records into their mates. Records of another length are single reads."""
    for block in blocks:
        is_joined = block.records[:, kernels.LENGTH] == joint.length
        yield TextBatch(*joint.mates(block[is_joined]), joined=True)
        yield TextBatch(block[~is_joined])


def _interleaved(blocks: Iterable[Block]) -> Iterator[TextBatch]:
    """Neighbours with the names of mates are paired, and the rest are single reads.

    A record is judged with the one before it and the two after it, so the last few go on into the next block.
    """
    carried, begin, distant_mates = None, 0, DistantMates()
    for block, following in pairwise(chain(blocks, [None])):
        assert block
        block = carried.followed_by(block) if carried else block
        roles = np.full(len(block.records), SINGLE, np.uint8)
        end = kernels.pair_neighbours(block.text, block.records, begin, len(roles) - (2 if following else 0), roles)
        judged, roles = block[begin:end], roles[begin:end]
        mates = judged[roles != SINGLE]
        yield TextBatch(mates[::2], mates[1::2])
        singles = judged[roles == SINGLE]
        distant_mates.refuse_among(singles)
        yield TextBatch(singles)
        begin = min(end, 1)
        carried = block[end - begin :]
