"""Putting the items of a spill in the order of their parts."""

from numpy.typing import NDArray

from metatrawl.kernels.jit import kernel
from metatrawl.reads.batch import Integers


@kernel
def group_by_part(items: NDArray, parts: Integers, grouped: NDArray, bounds: Integers) -> None:
    """A counting sort. `bounds` comes as zeros, and gets each part's first place in `grouped` and then their end."""
    for part in parts:
        bounds[part + 1] += 1
    for part in range(1, len(bounds)):
        bounds[part] += bounds[part - 1]
    next_place = bounds.copy()
    for index in range(len(items)):
        grouped[next_place[parts[index]]] = items[index]
        next_place[parts[index]] += 1
