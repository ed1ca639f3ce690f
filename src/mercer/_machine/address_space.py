"""Living under ``ulimit -v``, which counts every mapping: libraries, thread stacks and reserves that are never used.

NumPy raises ``MemoryError`` at that limit. LLVM, BLAS and a starting thread abort or hang, so their room is checked
beforehand.
"""

import functools
import math
import os
import sys
from typing import NamedTuple

import psutil

from mercer._machine.interrupts import enclosing_maps

BLAS_BYTES = 66 << 20  # NumPy's OpenBLAS and SciPy's each map 32 MB for a thread that calls them
COMPILER_BYTES = 32 << 20  # twice what one pass takes for the largest function
_HEAP_BYTES = 64 << 20  # what glibc's malloc reserves for each thread
_STACK_BYTES = 8 << 20


class Room(NamedTuple):
    """How the free address space is shared out."""

    n_threads: int  # besides the caller's
    n_bytes: int  # for arrays


_rooms: dict[int, Room] = {}


if sys.platform in ("win32", "darwin"):  # they enforce no such limit

    def _limit(stack: bool = False) -> int:
        return 0

else:
    import resource

    def _limit(stack: bool = False) -> int:
        """The soft limit on the address space or on a stack, in bytes, or 0 if there is none."""
        return max(resource.getrlimit(resource.RLIMIT_STACK if stack else resource.RLIMIT_AS)[0], 0)


def free_address_space() -> float:
    return max(limit - psutil.Process().memory_info().vms, 0) if (limit := _limit()) else math.inf


def require_address_space(n_bytes: float, purpose: str) -> None:
    if n_bytes > (free := free_address_space()):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 2**20:,.0f} MB, and only {free / 2**20:,.0f} MB are left of the "
            f"{_limit() / 2**20:,.0f} MB of address space that this process may use. Raise `ulimit -v`."
        )


def thread_bytes() -> int:
    return (_limit(stack=True) or _STACK_BYTES) + _HEAP_BYTES + BLAS_BYTES


def room(review: bool = False) -> Room | None:
    """The room under the limit, if there is one. Threads get up to half of what is free.

    A budget steers a solver's rounding, so it must not follow each allocation or the threads in use. The room is
    therefore measured once and rounded down to a power of two. With ``review``, at the start of a job, it is measured
    again if most of it has gone since.
    """
    if not (limit := _limit()):
        return None
    known = _rooms.get(limit)
    if known is None or (review and not enclosing_maps.get() and free_address_space() < known.n_bytes / 3):
        free = int(free_address_space())
        n_threads = min(free // 2 // thread_bytes(), 2 * (os.cpu_count() or 1))
        n_bytes = max(free - n_threads * thread_bytes() - COMPILER_BYTES, free // 4)
        _rooms[limit] = Room(n_threads, 1 << n_bytes.bit_length() >> 1)
    return _rooms[limit]


def reserve_blas(if_ample: bool = False) -> None:
    """Have BLAS map its buffers now, while a lack of room can still be an error.

    ``if_ample`` is for a job that may never call BLAS, and could then use the room better.
    """
    if _limit() and (not if_ample or free_address_space() > 4 * BLAS_BYTES):
        _map_blas_buffers()


@functools.cache
def _map_blas_buffers() -> None:
    import numpy as np
    import scipy.linalg

    require_address_space(BLAS_BYTES, "Linear algebra")
    np.linalg.cholesky(np.eye(2))
    scipy.linalg.cholesky(np.eye(2))
