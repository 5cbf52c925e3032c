"""A vector of 32 small integers that a kernel keeps in registers, for work in which each row needs the one before."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

from metatrawl.kernels.simd import spread_over, vector_pointer

LANES = 32
_LANE = ir.IntType(16)
_VECTOR = ir.VectorType(_LANE, LANES)


class _LanesType(numba.types.Type):
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed("<", left, right), left, right)


def _pick(builder: Any, left: Any, right: Any, lanes: range) -> Any:
    """The code that takes these lanes of two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(lanes)))


def _running_minimum(builder: Any, vector: Any) -> Any:
    greatest = ir.Constant(_VECTOR, [2**15 - 1] * LANES)
    for step in (1, 2, 4, 8, 16):
        vector = _minimum(builder, vector, _pick(builder, greatest, vector, range(LANES - step, 2 * LANES - step)))
    return vector


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """The value in every lane."""
    return _lanes(numba.int16), lambda context, builder, signature, args: spread_over(builder, args[0], LANES)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0 in the first lane, 1 in the second, and so on."""
    return _lanes(), lambda context, builder, signature, args: ir.Constant(_VECTOR, list(range(LANES)))


@intrinsic
def plus(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, signature, args: builder.add(*args)


@intrinsic
def minus(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, signature, args: builder.sub(*args)


@intrinsic
def lesser(typing: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, signature, args: _minimum(builder, *args)


@intrinsic
def running_minimum(typing: Any, vector: Any) -> Any:
    """In each lane, the least of that lane and all before it."""
    return _lanes(_lanes), lambda context, builder, signature, args: _running_minimum(builder, args[0])


@intrinsic
def least(typing: Any, vector: Any) -> Any:
    """The least of all lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane = builder.extract_element(_running_minimum(builder, args[0]), ir.IntType(32)(LANES - 1))
        return builder.sext(lane, ir.IntType(64))

    return numba.int64(_lanes), generate


@intrinsic
def from_next_lane(typing: Any, vector: Any, filler: Any) -> Any:
    """In each lane, what the next one holds. The last takes the first of `filler`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pick(builder, args[0], args[1], range(1, LANES + 1))

    return _lanes(_lanes, _lanes), generate


@intrinsic
def where(typing: Any, mask: Any, if_set: Any, if_clear: Any) -> Any:
    """Lane `i` of one vector or of the other, by bit `i` of the mask."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.trunc(args[0], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        return builder.select(bits, args[1], args[2])

    return _lanes(numba.uint64, _lanes, _lanes), generate


@intrinsic
def store_lanes(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the lanes to an array of int16, from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], vector_pointer(context, builder, array, args[0], args[1], LANES), align=1)

    return numba.void(array, numba.int64, _lanes), generate
