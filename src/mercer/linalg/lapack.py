"""SciPy's BLAS and LAPACK, called in place and without the GIL, which its Python wrappers hold."""

import contextlib
import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from mercer.threads import single_threaded_blas

THREADED_FROM = 600  # the order of matrix from which BLAS's own threads pay
_ABOVE = ~np.tri(64, dtype=bool)


@functools.cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _pointer(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    if isinstance(argument, str):
        return argument.encode()
    return ctypes.byref(ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int(argument))


def blas(name: str, *arguments: Any) -> None:
    """Call a BLAS routine with its Fortran arguments. Matrices are float64 in column-major order."""
    _routine("blas", name, len(arguments))(*map(_pointer, arguments))


def lapack(name: str, *arguments: Any) -> int:
    """Call a LAPACK routine likewise, leaving out its last argument, ``info``, which is returned."""
    info = np.zeros(1, np.intc)
    _routine("lapack", name, len(arguments) + 1)(*map(_pointer, (*arguments, info)))
    return int(info[0])


def blas_threads_for(size: int) -> contextlib.AbstractContextManager[Any]:
    """A context that keeps BLAS's threads asleep for a middling matrix.

    They would gain little there, and once woken they spin against Mercer's own.
    """
    return single_threaded_blas() if 32 < size < THREADED_FROM else contextlib.nullcontext()


def add_gram(gram: np.ndarray, block: np.ndarray) -> None:
    """Add ``block.T @ block`` to the lower triangle of the column-major ``gram``."""
    length, size = block.shape
    if block.flags.f_contiguous:
        blas("dsyrk", "L", "T", size, length, 1.0, block, length, 1.0, gram, size)
    else:
        blas("dsyrk", "L", "N", size, length, 1.0, np.ascontiguousarray(block), size, 1.0, gram, size)


def add_cross(cross: np.ndarray, block: np.ndarray, other: np.ndarray) -> None:
    """Add ``block.T @ other`` to the column-major ``cross``."""
    (length, size), width = block.shape, other.shape[1]
    left = ("T", block, length) if block.flags.f_contiguous else ("N", np.ascontiguousarray(block), size)
    other = np.ascontiguousarray(other, np.float64)
    blas("dgemm", left[0], "T", size, width, length, 1.0, *left[1:], other, width, 1.0, cross, size)


def mirrored(lower: np.ndarray) -> np.ndarray:
    """Fill the upper triangle from the lower, in place, in strips that stay in the cache."""
    for start in range(0, len(lower), 64):
        strip, below = slice(start, start + 64), slice(start + 64, None)
        corner = lower[strip, strip]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        lower[strip, below] = lower[below, strip].T
    return lower
