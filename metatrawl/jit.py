"""Defaults of compiled kernels, and the processor instructions that numba does not expose."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.np.linalg
from llvmlite import ir
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Before it loads any kernel, numba checks that SciPy is installed by importing its BLAS, which takes a sixth of a small
# command. We depend on SciPy, and code that calls BLAS still imports it then.
numba.np.linalg.ensure_blas = lambda: None


def kernel(function: Function) -> Function:
    """Compile on first call, keep the code on disk, and run without the GIL so that plain threads scale."""
    compiled = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(Function, compiled(cache=True))
    except RuntimeError:  # numba can write neither beside the source nor under the home folder
        numba.config.CACHE_DIR = _own_temporary_folder()
        return cast(Function, compiled(cache=bool(numba.config.CACHE_DIR)))


def _own_temporary_folder() -> str:
    """Empty if there is none. Cached kernels are code, so a folder that others could have filled is never used."""
    with suppress(OSError):
        (folder := Path(tempfile.gettempdir(), f"metatrawl-kernels-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        private = status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        if private and os.access(folder, os.W_OK):
            return str(folder)
    return ""


def helper(function: Function) -> Function:
    """A small function of kernels that allocates nothing: inlined, and free of reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@intrinsic
def signed(typing: Any, number: Any) -> Any:
    """Any integer as an int64. numba's own `int` keeps it unsigned, and mixing the two kinds gives floats."""
    return numba.int64(number), lambda context, builder, signature, args: context.cast(
        builder, args[0], number, numba.int64
    )


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """The number of set bits of a 64-bit word."""
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The index of the lowest set bit of a 64-bit word; 64 if there is none."""
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def leading_zeros(typing: Any, word: Any) -> Any:
    """The number of clear bits above the highest set bit of a 64-bit word; 64 if there is none."""
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctlz(args[0], ir.IntType(1)(0))
