"""A fork waits for other threads to finish importing and compiling.

The child gets only the thread that forked. A lock that another thread held stays locked there for ever, and what
that thread was building stays half built.
"""

import _imp
import concurrent.futures.thread  # noqa: F401  (its fork hooks and logging's must run after ours, so they come first)
import importlib._bootstrap
import os
import sys
import threading
import time
from typing import Any

# What a fit imports. A user's own module is not waited for, since its import may be the whole program.
_LIBRARIES = {
    *("joblib", "llvmlite", "mercer", "narwhals", "numba", "numpy", "pandas", "psutil", "pyarrow", "scipy", "sklearn"),
    *("threadpoolctl", *sys.stdlib_module_names),
}
_IMPORT_SECONDS = 30  # in case the other thread's import is waiting for one of this thread's
_held = threading.local()


def _others_are_importing() -> bool:
    """Python keeps a lock for each module that is being imported."""
    locks = {name: reference() for name, reference in vars(importlib._bootstrap)["_module_locks"].copy().items()}
    return any(
        lock is not None and lock.owner not in (None, threading.get_ident()) and name.partition(".")[0] in _LIBRARIES
        for name, lock in locks.items()
    )


def _compiler_locks() -> list[Any]:
    """Numba's and then LLVM's, which is the order that Numba takes them in, if they have been imported."""
    numba = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    llvm = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    return [owner._lock for owner in (numba, llvm and llvm._lock) if owner]


def _before() -> None:
    _held.releases, deadline = [], time.monotonic() + _IMPORT_SECONDS
    while True:
        for lock in _compiler_locks():
            lock.acquire()
            _held.releases.append(lock.release)
        _imp.acquire_lock()  # no import can start now
        _held.releases.append(_imp.release_lock)
        if not _others_are_importing() or time.monotonic() > deadline:
            return
        _after()  # the import may need any of them
        time.sleep(0.005)


def _after() -> None:
    while getattr(_held, "releases", None):
        _held.releases.pop()()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after)
