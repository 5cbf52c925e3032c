"""Changing those of 64 cells that a mask flags. See `metatrawl.kernels.simd` for masks and slack."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from metatrawl.kernels.simd import WIDTH, spread_over, vector_pointer


@intrinsic
def set_cells(typing: Any, array: Any, index: Any, mask: Any, value: Any) -> Any:
    """Give `value` to the flagged cells. The others are written too, with what they held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = vector_pointer(context, builder, array, args[0], args[1], WIDTH)
        flags = builder.bitcast(args[2], ir.VectorType(ir.IntType(1), WIDTH))
        cells = builder.select(flags, spread_over(builder, args[3], WIDTH), builder.load(pointer, align=1))
        builder.store(cells, pointer, align=1)

    return numba.void(array, numba.int64, numba.uint64, array.dtype), generate
