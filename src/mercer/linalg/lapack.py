"""SciPy's BLAS and LAPACK, called in place and without the GIL, which its Python wrappers hold."""

import contextlib
import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from mercer._machine.threads import single_threaded_blas
from mercer.linalg.interruption import interruptibly

THREADED_FROM = 600  # the order of matrix from which BLAS's own threads pay
GREATEST_INTEGER = 2**31 - 1  # that these routines can be given
_REALS: dict[str, tuple[Any, Any]] = {"d": (np.float64, ctypes.c_double), "s": (np.float32, ctypes.c_float)}
_MATRIX_VECTOR = {"symv", "syr", "syr2", "trsv"}
_SLOWNESS = {"potrf": 0.1, "potri": 0.2, "potrs": 0.1}  # in products of two such matrices; most routines take about 10
_ABOVE = ~np.tri(64, dtype=bool)


@functools.cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(library: str, name: str, arguments: tuple[Any, ...], slowness: float) -> None:
    """The routines trust what they are given, so each array and integer is checked here."""
    pointers: list[Any] = []
    entries, side, (real, scalar) = 0, 1, _REALS[name[0]]
    for at, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            flags = argument.flags
            is_whole = flags.aligned and (flags.f_contiguous or flags.c_contiguous)
            if argument.dtype not in (real, np.intc) or not is_whole:
                raise ValueError(f"Argument {at + 1} of {name} must be a contiguous array of {real.__name__}.")
            if argument.ndim == 2:  # every matrix is followed by its leading dimension
                leading = argument.shape[0] * flags.f_contiguous, argument.shape[1] * flags.c_contiguous
                if arguments[at + 1] not in leading:
                    raise ValueError(f"Argument {at + 1} of {name} has the wrong shape, {argument.shape}.")
                entries, side = max(entries, argument.size), max(side, min(argument.shape))
            pointers.append(argument.ctypes.data)
        elif isinstance(argument, str):
            pointers.append(argument.encode())
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(scalar(argument)))
        elif 0 <= argument <= GREATEST_INTEGER:
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        else:
            raise ValueError(f"The problem is too large for {name}, whose 32-bit integers cannot hold {argument:,}.")
    routine = _routine(library, name, len(arguments))
    if not slowness:
        return routine(*pointers)
    # A call that is abandoned holds its arrays, so that their memory outlives it.
    interruptibly(slowness * entries * side, lambda held: routine(*pointers), arguments)


def blas(name: str, *arguments: Any) -> None:
    """Call a BLAS routine with its Fortran arguments. Matrices are in column-major order."""
    _call("blas", name, arguments, name[1:] not in _MATRIX_VECTOR)


def lapack(name: str, *arguments: Any) -> int:
    """Call a LAPACK routine likewise, leaving out its last argument, ``info``, which is returned."""
    info = np.zeros(1, np.intc)
    _call("lapack", name, (*arguments, info), _SLOWNESS.get(name[1:], 10))
    return int(info[0])


def check_finished(info: int) -> None:
    if info:
        raise np.linalg.LinAlgError(f"LAPACK could not finish a factorisation (info = {info}).")


def blas_threads_for(size: int) -> contextlib.AbstractContextManager[Any]:
    """A context that keeps BLAS's threads asleep for a middling matrix.

    They would gain little there, and once woken they spin against Mercer's own.
    """
    return single_threaded_blas() if 32 < size < THREADED_FROM else contextlib.nullcontext()


def typed(name: str, matrix: np.ndarray) -> str:
    """The name of a routine for this matrix's precision."""
    return ("s" if matrix.dtype == np.float32 else "d") + name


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
    if len(other) != length or cross.shape != (size, width):
        raise ValueError(f"Cannot multiply {length} columns by a matrix of {len(other)} rows.")
    other = np.ascontiguousarray(other, np.float64)
    blas("dgemm", left[0], "T", size, width, length, 1.0, *left[1:], other, width, 1.0, cross, size)


def solve_triangular(lower: np.ndarray, columns: np.ndarray, transpose: str = "N") -> np.ndarray:
    """L⁻¹, or with "T" its transpose, times the columns, which are overwritten if they are column-major."""
    lower, columns = np.asfortranarray(lower), np.asfortranarray(columns)
    if columns.size:
        blas("dtrsm", "L", "L", transpose, "N", *columns.shape, 1.0, lower, len(columns), columns, len(columns))
    return columns


def mirrored(lower: np.ndarray) -> np.ndarray:
    """Fill the upper triangle from the lower, in place, in strips that stay in the cache."""
    for start in range(0, len(lower), 64):
        strip, below = slice(start, start + 64), slice(start + 64, None)
        corner = lower[strip, strip]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        lower[strip, below] = lower[below, strip].T
    return lower
