"""Ctrl-C during a long call of BLAS or LAPACK, which nothing can stop once it has begun.

Such a call runs on a thread of its own, and the caller waits where a signal can reach it. An interrupted caller
leaves at once. The call runs on to its end, in arrays that only it still holds, and its result is dropped.
"""

import atexit
import contextvars
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from mercer._machine.threads import check_cancelled

Result = TypeVar("Result")

LONG_WORK = 1e9  # multiplications at the speed of a matrix product; beside so many, a thread costs nothing
_POLL_SECONDS = 0.05
_running: set[threading.Event] = set()  # one for each call in progress, set when it ends


def interruptibly(work: float, function: Callable[..., Result], *arguments: Any) -> Result:
    """``function(*arguments)``, which takes about ``work`` multiplications and releases the GIL.

    It must write only to arrays that the caller would drop on an error.
    """
    if work < LONG_WORK:
        return function(*arguments)
    check_cancelled()
    ended, outcome = threading.Event(), {}

    def run() -> None:
        _running.add(ended)
        try:
            outcome["result"] = function(*arguments)
        except BaseException as error:
            outcome["error"] = error  # type: ignore[assignment]
        finally:
            _running.discard(ended)
            ended.set()

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="mercer-lapack", daemon=True).start()
    while not ended.wait(_POLL_SECONDS):
        check_cancelled()
    if "error" in outcome:
        raise outcome.pop("error")  # type: ignore[misc]
    return outcome["result"]


def matmul(A: np.ndarray, B: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """A @ B for two matrices of any size."""
    return interruptibly(A.size * B.shape[1], np.matmul, A, B, out)


def factored(routine: Callable[..., Any], A: np.ndarray, *options: Any) -> Any:
    """A factorisation from ``numpy.linalg``, whose routines release the GIL, as many of SciPy's do not."""
    return interruptibly(10 * A.size * min(A.shape), routine, A, *options)


def all_or_nothing(fit: Callable[..., Result]) -> Callable[..., Result]:
    """Make a method leave its model as it was if it is interrupted or fails. It must replace arrays, not edit them."""

    @functools.wraps(fit)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Result:
        before = vars(self).copy()
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


def _wait_for_calls() -> None:
    for ended in list(_running):
        ended.wait()


@atexit.register
def _leave_safely() -> None:
    """As the process ends, OpenBLAS frees its buffers, even under a call that was abandoned."""
    if not _running or (isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")):
        return  # an uncaught Ctrl-C ends the process by its signal, and nothing is freed
    libc = ctypes.CDLL(None) if os.name == "posix" else None
    if libc and hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)  # once Python has finished, leave with its status, before any library unloads
    else:
        _wait_for_calls()


if hasattr(os, "register_at_fork"):
    # OpenBLAS stops its threads for a fork, and a call that was using them would never end.
    os.register_at_fork(before=_wait_for_calls, after_in_child=_running.clear)
