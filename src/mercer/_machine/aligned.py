"""Arrays that start on a cache line, for Python and for compiled code."""

import ctypes
import math
from typing import Any

import numpy as np

from mercer._machine.jit import inlined


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no vector load straddles two."""
    raw: Any = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)


@inlined
def aligned_scratch(size: int, like: np.ndarray) -> np.ndarray:
    """``aligned_empty`` for compiled code: at least ``size`` elements of another array's dtype."""
    raw = np.empty(size + 16, like.dtype)
    return raw[(64 - raw.ctypes.data % 64) % 64 // raw.itemsize :]


@inlined
def aligned_zeros(n_rows: int, span: int, like: np.ndarray) -> np.ndarray:
    flat = aligned_scratch(n_rows * span, like)[: n_rows * span]
    for at in range(len(flat)):
        flat[at] = 0
    return flat.reshape((n_rows, span))
