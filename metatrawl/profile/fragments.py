"""A list of a sample's counted fragments, in which to look for duplicates."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.profile.duplicate_kernels import CELL_BITS
from metatrawl.profile.spill import GroupingSpill, by_part
from metatrawl.reads.batch import Integers

FRAGMENT = np.dtype([("key", np.int64), ("name_hash", np.uint32)])
Fragments = NDArray[np.void]

_PARTS = 64
_STRETCH_BITS = 13
"""Fragments of one shape that begin in the same stretch of 8,192 cells are in the same part."""


class FragmentList:
    """Takes fragments from any number of threads, and gives them back in parts that do not depend on their order."""

    def __init__(self, scratch: Path) -> None:
        self._spill = GroupingSpill(scratch, _PARTS, FRAGMENT, by_part(_part_of))

    def add(self, keys: Integers, name_hashes: NDArray[np.uint32]) -> None:
        fragments = np.empty(len(keys), FRAGMENT)
        fragments["key"], fragments["name_hash"] = keys, name_hashes
        self._spill.add(fragments)

    def parts(self) -> Iterator[Fragments]:
        """All fragments, once the last has been added. Those with one key are in one part, and no part is empty."""
        for part in range(_PARTS):
            if lots := [fragments.view(np.uint8) for fragments, _ in self._spill.read(part, part)]:
                yield np.concatenate(lots).view(FRAGMENT)


def _part_of(fragments: Fragments) -> Integers:
    keys = fragments["key"]
    return ((keys >> _STRETCH_BITS) + (keys >> CELL_BITS) + (keys >> CELL_BITS + 5)) & _PARTS - 1
