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
    """Items in so many parts, in a file in `folder` that has no name and goes with this object."""

    def __init__(self, folder: Path, parts: int, stored_as: DTypeLike) -> None:
        self._parts, self._stored_as = parts, np.dtype(stored_as)
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._lots: list[_Lot] = []
        self._writing = threading.Lock()

    def write(self, items: NDArray, bounds: Integers) -> None:
        """Write a lot of items that are in the order of their parts."""
        with self._writing:
            self._lots.append(_Lot(self._file.tell(), bounds))
            self._file.write(items.view(np.uint8).data)
            self._file.flush()

    def read(self, first: int, last: int) -> Iterator[tuple[NDArray, Integers]]:
        """The items of these parts and those between, a lot at a time, with the number that each part has in the lot.

        Threads may read at once, but only when nothing is being added.
        """
        size = self._stored_as.itemsize
        for offset, bounds in self._lots:
            if count := int(bounds[last + 1] - bounds[first]):
                content = os.pread(self._file.fileno(), count * size, offset + int(bounds[first]) * size)
                yield np.frombuffer(content, self._stored_as, count), np.diff(bounds[first : last + 2])


Group = Callable[[NDArray, NDArray, Integers], None]
"""Given items, it fills an array with them in the order of their parts, and one of zeros with the parts' bounds."""


def by_part(part_of: Callable[[NDArray], Integers]) -> Group:
    """Group items by the part that `part_of` gives each."""
    return lambda items, grouped, bounds: group_by_part(items, part_of(items), grouped, bounds)


class GroupingSpill(Spill):
    """Takes a few items at a time, in any order and from any number of threads.

    `stored_as` may cut off bits that the part implies.
    """

    def __init__(self, folder: Path, parts: int, stored_as: DTypeLike, group: Group) -> None:
        super().__init__(folder, parts, stored_as)
        self._put_in_order = group
        self._held: list[NDArray] = []
        self._held_bytes = 0
        self._holding = threading.Lock()

    def add(self, items: NDArray) -> None:
        with self._holding:
            self._held.append(items)
            self._held_bytes += items.nbytes
            full = self._take_held() if self._held_bytes >= HELD_BYTES else []
        self._group(full)

    def read(self, first: int, last: int) -> Iterator[tuple[NDArray, Integers]]:
        with self._holding:
            self._group(self._take_held())
        return super().read(first, last)

    def _take_held(self) -> list[NDArray]:
        held, self._held, self._held_bytes = self._held, [], 0
        return held

    def _group(self, held: list[NDArray]) -> None:
        if held:
            items = np.concatenate([some.view(np.uint8) for some in held]).view(held[0].dtype)  # faster for records
            grouped, bounds = np.empty(len(items), self._stored_as), np.zeros(self._parts + 1, np.int64)
            self._put_in_order(items, grouped, bounds)
            self.write(grouped, bounds)
