"""One pool of plain threads for compiled sweeps: safe after ``fork``, in callers' threads and when nested."""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from mercer._machine.address_space import free_address_space, reserve_blas, room, thread_bytes
from mercer._machine.interrupts import check_cancelled, enclosing_maps

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK = 1 << 18  # entries
# Nanoseconds of work: the least that repays a thread, that is split even when no core is idle (since one may soon
# be), and the most between two looks at Ctrl-C.
_SHORTEST_TASK, _WORTH_WAITING, _LONGEST_TASK = 1e5, 4e6, 3e7
_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("thread_limit", default=None)


class lazy(Generic[Result]):
    """``functools.cached_property`` without the lock that, before Python 3.12, all instances share.

    A fork can leave that lock held for ever. Two threads may both compute the value.
    """

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))


@functools.cache
def usable_cores() -> int:
    """The cores that this process may use: affinity, container quota and ``OMP_NUM_THREADS`` all count.

    joblib and Dask set that variable in their worker processes, which keeps those from oversubscribing.
    """
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return min(joblib.cpu_count(), int(allowed)) if allowed.isdigit() and int(allowed) else joblib.cpu_count()


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for ``n_jobs``: None is all that the enclosing ``limit_threads`` allows, -2 all but one."""
    available = _limit.get() or (min(usable_cores(), 1 + limited.n_threads) if (limited := room()) else usable_cores())
    if n_jobs is None:
        return available
    if n_jobs == 0:
        raise ValueError("n_jobs=0 means no threads. Use a positive count, or None for every core.")
    return min(n_jobs, available) if n_jobs > 0 else max(1, available + 1 + n_jobs)


@contextlib.contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Hold every ``parallel_map`` inside the block to ``n_jobs`` threads."""
    room(review=True)
    token = _limit.set(thread_count(n_jobs))
    try:
        yield
    finally:
        _limit.reset(token)


def free_threads() -> int:
    """How many threads a ``parallel_map`` would get right now."""
    return min(thread_count(), 1 + max(_pool().idle, 0))


@contextlib.contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """``with lock``, for a task that may wait long: meanwhile it heeds Ctrl-C, and lends its core to the holder."""
    if not lock.acquire(blocking=False):
        pool = _pool()
        pool.add_idle(1)
        try:
            while not lock.acquire(timeout=0.1):
                check_cancelled()
        finally:
            pool.add_idle(-1)
    try:
        yield
    finally:
        lock.release()


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], threaded: bool = True) -> list[Result]:
    """``[function(item) for item in items]``, with the items handed in order to the threads as they fall free.

    The caller works too, and recruits only cores that are idle, so nested calls neither deadlock nor queue.
    Work that is too light to repay threads says so by ``threaded``.
    """
    if not threaded:
        return [function(item) for item in items]
    work, available = list(items), thread_count()
    n_threads = min(available, len(work))
    results: list[Any] = [None] * len(work)
    positions = iter(range(len(work)))
    failures: list[BaseException] = []
    helpers: list[Future[None]] = []
    # Under a limit below the core count, nested maps must not recruit the other cores.
    inner_limit = _limit.get() if available == usable_cores() else available // max(n_threads, 1)
    context, pool = contextvars.copy_context(), _pool()

    def drain(recruit: Callable[[], None] | None) -> None:
        enclosing_maps.set((*enclosing_maps.get(), failures))
        _limit.set(inner_limit)
        try:
            for position in positions:
                check_cancelled()
                if recruit and position + 1 < len(work):
                    recruit()
                results[position] = function(work[position])
        except BaseException as failure:
            failures.append(failure)
        finally:
            pool.add_idle(1)  # a caller lends its core while it waits

    def recruit_idle_cores() -> None:
        while len(helpers) < n_threads - 1 and pool.take_core():
            helpers.append(pool.submit(context.copy().run, _configured(drain), None))

    context.copy().run(drain, recruit_idle_cores)
    try:
        # A helper that has not started has nothing left to do, and hands back the core taken for it.
        pool.add_idle(sum(helper.cancel() for helper in helpers))
        helpers = [helper for helper in helpers if not helper.cancelled()]
        wait(helpers)
    except BaseException as interruption:
        failures.append(interruption)
        wait(helpers)
        raise
    finally:
        pool.add_idle(-1)
    if failures:
        raise failures[0]
    return results


def _configured(function: Callable[..., None]) -> Callable[..., None]:
    """Carry this thread's scikit-learn settings to another. Unlike NumPy's, they are not in the context."""
    sklearn: Any = sys.modules.get("sklearn")  # without it there are no settings, and it is slow to import
    return sklearn.config_context(**sklearn.get_config())(function) if hasattr(sklearn, "get_config") else function


def map_row_chunks(function: Callable[[slice], Result], shape: tuple[int, ...], step: int = 0) -> list[Result]:
    """Call a function on runs of ``step`` rows of a matrix, by default as many as suit the cache.

    The runs depend on the shape alone, so sums over them are the same for any number of threads.
    """
    step = step or max(1, _CHUNK // max(shape[1], 1))
    if shape[0] <= step:
        return [function(slice(None))]
    return parallel_map(function, [slice(first, first + step) for first in range(0, shape[0], step)])


def map_shares(sweep: Callable[..., Result], count: int, nanoseconds: float, *arguments: Any) -> list[Result]:
    """Call ``sweep(begin, end, *arguments)`` over ``range(count)``, in as many shares as its time and the cores repay.

    The last share goes first, since in a triangle it is the longest.
    """
    n_threads = thread_count() if nanoseconds > _WORTH_WAITING else 1
    n_threads = free_threads() if 2 * _SHORTEST_TASK < nanoseconds <= _WORTH_WAITING else n_threads
    if n_threads == 1 and nanoseconds < _LONGEST_TASK:
        check_cancelled()
        return [sweep(0, count, *arguments)]
    most = int(nanoseconds / _SHORTEST_TASK)
    balanced = n_threads * min(4, 1 + most // (4 * n_threads))
    n_shares = min(count, most, max(balanced, int(nanoseconds / _LONGEST_TASK)))
    shares = [(count * share // n_shares, count * (share + 1) // n_shares) for share in reversed(range(n_shares))]
    return parallel_map(lambda share: sweep(*share, *arguments), shares)


class _Pool(ThreadPoolExecutor):
    """Threads, and a count of idle cores. There are spare threads, since a waiting one holds no core."""

    def __init__(self, size: int) -> None:
        super().__init__(max(size, 1), thread_name_prefix="mercer")
        self.size, self.idle, self.idle_lock = size, usable_cores() - 1, threading.Lock()

    def take_core(self) -> bool:
        if self.idle <= 0 or not self.size or free_address_space() < thread_bytes():
            return False
        with self.idle_lock:
            taken = self.idle > 0
            self.idle -= taken
        return taken

    def add_idle(self, change: int) -> None:
        with self.idle_lock:
            self.idle += change


_pool_of = functools.lru_cache(1)(_Pool)


def _pool() -> _Pool:
    limited = room()
    return _pool_of(min(4 * usable_cores(), limited.n_threads) if limited else 4 * usable_cores())


class _BlasLimiter:
    """BLAS's thread count is process-wide, so the first user sets it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limits: Any = None

    @lazy
    def controller(self) -> ThreadpoolController:
        import scipy.linalg  # noqa: F401  (the controller only sees libraries that are already loaded)

        return ThreadpoolController()

    def __enter__(self) -> None:
        reserve_blas()
        with self.lock:
            if not self.users:
                self.limits = self.controller.limit(limits=1, user_api="blas")
                self._let_go()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limits.restore_original_limits()
                self._let_go()

    def _let_go(self) -> None:
        """threadpoolctl 3.8 ignores every thread but the one that set a limit, until that one leaves a context."""
        with self.controller.limit(limits=None):
            pass


@functools.cache
def single_threaded_blas() -> _BlasLimiter:
    """A context that holds BLAS to one thread, for tasks of a ``parallel_map`` that call it."""
    return _BlasLimiter()


def _reset_after_fork() -> None:
    if single_threaded_blas().users:
        single_threaded_blas().limits.restore_original_limits()
    for cached in (_pool_of, single_threaded_blas, usable_cores):
        cached.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
