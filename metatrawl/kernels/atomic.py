"""Changing an array that other threads change too, without a lock."""

from typing import Any

import numba
from numba.extending import intrinsic


@intrinsic
def add_atomically(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to one cell of an array of integers, wrapping around. Returns what the cell held before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.atomic_rmw("add", cell, context.cast(builder, args[2], amount, array.dtype), "monotonic")

    return array.dtype(array, numba.int64, amount), generate
