"""A packed copy of a sample's reads on scratch. The screen writes it, so that mapping need not inflate them again.

It holds all that mapping takes from the reads, batch by batch. A base takes two bits, and so does its quality if the
sequencer uses only four, as most now do. The copy lasts only as long as the work on its sample.
"""

import struct
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from metatrawl.errors import ToolError
from metatrawl.io.files import published
from metatrawl.kernels.simd import WIDTH
from metatrawl.reads import packed_kernels as kernels
from metatrawl.reads.batch import NO_CALL, BatchKind, Bytes, Reads
from metatrawl.reads.fastq import TextBatch
from metatrawl.reads.sources import PackedCopy, ReadFiles
from metatrawl.reads.strands import room_for

_PLANE_PARTS = 4
_PARTS = 3 + 2 * _PLANE_PARTS
_HEAD = struct.Struct(f"<I???{_PARTS}I")
"""A batch's file, the rest of its kind, and the sizes of its parts. Those follow, and then a CRC-32 of it all."""
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 8
_BASES = np.arange(4, dtype=np.uint8)
_QUALITIES_SAMPLED = 2048
_BYTES_FOR_EACH_OTHER = 8
"""With more other values than one in so many bytes, packing would save little."""


@dataclass(frozen=True)
class PackedBatch:
    kind: BatchKind
    parts: Sequence[Bytes]

    def forward_reads(self) -> Reads:
        lengths, roles, name_hashes, *planes = self.parts
        reads = room_for(lengths.view(np.uint16).astype(np.int64), roles, name_hashes.view(np.uint32))
        _unpack_plane(planes[:_PLANE_PARTS], reads.bases)
        _unpack_plane(planes[_PLANE_PARTS:], reads.qualities)
        between = reads.starts + reads.lengths
        reads.bases[between], reads.qualities[between] = NO_CALL, 0
        return reads


class _NoRoomError(Exception):
    pass


@contextmanager
def packing(files: ReadFiles, copy: PackedCopy) -> Iterator[Callable[[TextBatch], None]]:
    """Yield a function to call with each batch in turn. A copy that outgrows its room or the disk is given up."""
    paths = files.paths
    with suppress(_NoRoomError), published(copy.path, durable=False) as partial, partial.open("wb", 0) as file:

        def add(batch: TextBatch) -> None:
            if file.closed:
                return
            content = _packed(batch, paths.index(batch.kind.path))
            with suppress(OSError):
                if file.tell() + len(content) <= copy.room and file.write(content) == len(content):
                    return
            file.truncate(0)
            file.close()

        yield add
        if file.closed:
            raise _NoRoomError


def packed_batches(files: ReadFiles, copy: PackedCopy) -> Generator[PackedBatch]:
    paths = files.paths
    with copy.path.open("rb") as file:
        while head := file.read(_HEAD.size):
            path, paired, surplus, joined, *sizes = _HEAD.unpack(head.ljust(_HEAD.size))
            starts = np.cumsum([0, *map(_aligned, sizes)]).tolist()
            body = np.empty(min(starts[-1], copy.room), np.uint8)
            file.readinto(body.data)
            if file.read(_CHECKSUM.size) != _CHECKSUM.pack(crc32(body.data, crc32(head))):
                copy.path.unlink(missing_ok=True)  # so that the next try reads the files themselves
                raise ToolError(f"{copy.path}, a working copy of the reads, was damaged")
            parts = [body[start : start + size] for start, size in zip(starts, sizes, strict=False)]
            yield PackedBatch(BatchKind(paths[path], paired, surplus, joined), parts)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _packed(batch: TextBatch, path: int) -> bytes:
    reads = batch.forward_reads()
    seen = np.bincount(reads.qualities[: min(reads.size, _QUALITIES_SAMPLED)], minlength=5)
    common = 1 + np.argsort(seen[1:])[-4:]  # 0 lies between the reads
    parts: list[NDArray] = [reads.lengths.astype(np.uint16), reads.roles, reads.name_hashes]
    for values, levels in ((reads.bases, _BASES), (reads.qualities, common.astype(np.uint8))):
        values[reads.starts + reads.lengths] = levels[0]  # the cells between reads follow from the lengths
        parts += _pack_plane(values, reads.size, levels)
    pieces: list[bytes | memoryview] = [_HEAD.pack(path, *batch.kind[1:], *(part.nbytes for part in parts))]
    for part in parts:
        pieces += [part.data, bytes(_aligned(part.nbytes) - part.nbytes)]
    checksum = 0
    for piece in pieces:
        checksum = crc32(piece, checksum)
    return b"".join([*pieces, _CHECKSUM.pack(checksum)])


def _pack_plane(values: Bytes, size: int, levels: Bytes) -> list[NDArray]:
    """The levels, the words, and the places and values of the other bytes. With no places, those are all the bytes."""
    words = np.empty(2 * -(-size // WIDTH), np.uint64)
    places = np.empty(size // _BYTES_FOR_EACH_OTHER, np.uint32)
    if (others := kernels.pack(values, size, levels, words, places)) < 0:
        return [levels, words[:0], places[:0], values[:size]]
    return [levels, words, places[:others], values[places[:others]]]


def _unpack_plane(parts: Sequence[Bytes], values: Bytes) -> None:
    levels, words, places, others = parts
    kernels.unpack(words.view(np.uint64), levels, values)
    values[places.view(np.uint32) if len(places) else slice(len(others))] = others
