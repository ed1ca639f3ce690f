"""SciPy's BLAS and LAPACK, called in place and without the GIL, which its Python wrappers hold."""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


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


def add_gram(gram: np.ndarray, block: np.ndarray) -> None:
    """Add ``block.T @ block`` to the lower triangle of the column-major ``gram``."""
    length, size = block.shape
    if block.flags.f_contiguous:
        blas("dsyrk", "L", "T", size, length, 1.0, block, length, 1.0, gram, size)
    else:
        blas("dsyrk", "L", "N", size, length, 1.0, np.ascontiguousarray(block), size, 1.0, gram, size)


def mirrored(lower: np.ndarray) -> np.ndarray:
    """Fill the upper triangle from the lower, in place, in strips that stay in the cache."""
    for start in range(0, len(lower), 64):
        strip, below = slice(start, start + 64), slice(start + 64, None)
        corner = np.tril(lower[strip, strip])
        lower[strip, strip] = corner + np.tril(corner, -1).T
        lower[strip, below] = lower[below, strip].T
    return lower
