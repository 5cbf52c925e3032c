"""Lists that grow with a sample's reads. They are kept in scratch, so that memory does not."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from metatrawl.profile.spill_kernels import group_by_part
from metatrawl.reads.batch import Integers

HELD_BYTES = 1 << 23


class _Lot(NamedTuple):
    """Items that were written together, part after part. `bounds` has each part's first item, and then their number."""

    offset: int
    bounds: Integers


class Spill:
    """Takes items from any number of threads, and gives them back by parts, in no order within a part.

    `part_of` gives the part of each item, from 0 to `parts` - 1. Items are written as `stored_as`, which may cut off
    bits that the part implies. The file in `folder` has no name, and goes with this object.
    """

    def __init__(self, folder: Path, parts: int, part_of: Callable[[NDArray], Integers], stored_as: DTypeLike) -> None:
        self._parts, self._part_of, self._stored_as = parts, part_of, np.dtype(stored_as)
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._held: list[NDArray] = []
        self._held_bytes = 0
        self._lots: list[_Lot] = []
        self._holding, self._writing = threading.Lock(), threading.Lock()

    def add(self, items: NDArray) -> None:
        with self._holding:
            self._held.append(items)
            self._held_bytes += items.nbytes
            full = self._take_held() if self._held_bytes >= HELD_BYTES else []
        self._write(full)

    def read(self, first: int, last: int) -> Iterator[tuple[NDArray, Integers]]:
        """The items of these parts and those between, a lot at a time, with the number that each part has in the lot.

        Threads may read at once, but only when nothing is being added.
        """
        with self._holding:
            self._write(self._take_held())
        size = self._stored_as.itemsize
        for offset, bounds in self._lots:
            if count := int(bounds[last + 1] - bounds[first]):
                content = os.pread(self._file.fileno(), count * size, offset + int(bounds[first]) * size)
                yield np.frombuffer(content, self._stored_as, count), np.diff(bounds[first : last + 2])

    def _take_held(self) -> list[NDArray]:
        held, self._held, self._held_bytes = self._held, [], 0
        return held

    def _write(self, held: list[NDArray]) -> None:
        if not held:
            return
        items = np.concatenate(held)
        grouped, bounds = np.empty(len(items), self._stored_as), np.zeros(self._parts + 1, np.int64)
        group_by_part(items, self._part_of(items), grouped, bounds)
        with self._writing:
            self._lots.append(_Lot(self._file.tell(), bounds))
            self._file.write(grouped.view(np.uint8).data)
            self._file.flush()
