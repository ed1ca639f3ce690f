"""Threads, the memory budget and the running of plans."""

import os
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from mercer._machine.memory import _cgroup_limits, memory_budget, usable_memory
from mercer._machine.threads import (
    _pool,
    free_threads,
    holding,
    limit_threads,
    parallel_map,
    single_threaded_blas,
    usable_cores,
)
from mercer.kernels.points import _compress, frozen
from mercer.paths import Step, run_plan


def test_nested_maps_keep_their_order_and_give_back_their_cores():
    assert (
        parallel_map(lambda a: parallel_map(lambda b: a * b, range(9)), range(9))
        == np.outer(range(9), range(9)).tolist()
    )
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda a: parallel_map(lambda b: a / b, range(9)), range(9))
    assert _pool().idle == usable_cores() - 1


def test_one_thread_means_the_callers():
    with limit_threads(1):
        seen = parallel_map(lambda _: parallel_map(lambda _: threading.get_ident(), range(4)), range(4))
    assert set(np.ravel(seen)) == {threading.get_ident()}


def test_the_last_user_restores_blas():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    before = counts()
    with single_threaded_blas():
        with single_threaded_blas():
            pass
        assert counts() == {1}
    assert counts() == before


def test_container_limits_count_at_every_level(tmp_path):
    files = {
        "cgroup": "0::/a/b\n4:memory:/c",
        "a/b/memory.max": "max",
        "a/memory.max": "700\n",
        "memory/c/memory.limit_in_bytes": "900",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(_cgroup_limits(tmp_path / "cgroup", tmp_path)) == [700, 900]
    assert memory_budget(1) == 2**20 < memory_budget() < memory_budget(1e12) < usable_memory()


def test_a_plan_computes_each_matrix_once_and_holds_one_for_each_thread():
    made, delivered = [], []

    def matrix(_):
        made.append(weakref.ref(result := np.zeros(1)))
        return result

    def alive(_):
        return sum(reference() is not None for reference in made)

    plan = Step(str, [Step(matrix, [Step(alive, cells=[(a, b)]) for b in range(3)]) for a in range(8)])
    run_plan(plan, None, lambda leaf, count: delivered.append((leaf.cells[0], count)))
    assert sorted(cell for cell, _ in delivered) == [(a, b) for a in range(8) for b in range(3)]
    assert len(made) == 8
    assert max(count for _, count in delivered) <= usable_cores()


@pytest.mark.skipif(usable_cores() < 2, reason="needs a second core")
def test_a_task_that_waits_for_a_lock_lends_its_core():
    lock, together, seen = threading.Lock(), threading.Barrier(usable_cores()), []

    def task(_):
        together.wait(10)
        with holding(lock):
            deadline = time.monotonic() + 10
            while not seen and free_threads() == 1 and time.monotonic() < deadline:
                time.sleep(0.001)
            seen.append(free_threads())

    parallel_map(task, range(usable_cores()))
    assert seen[0] > 1
    assert free_threads() == usable_cores()


@pytest.mark.skipif(not hasattr(signal, "SIGVTALRM"), reason="needs a timer of CPU time")
def test_ctrl_c_during_compiled_code_that_returns_arrays_is_still_ctrl_c():
    values, origin = frozen(np.ones(1 << 21)), np.zeros(64)
    _compress(values, origin)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                while True:
                    _compress(values, origin)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_one_thread_can_limit_blas_and_another_restore_it():
    program = """
from concurrent.futures import ThreadPoolExecutor
from mercer._machine.threads import single_threaded_blas

limiter, other = single_threaded_blas(), ThreadPoolExecutor(1)
libraries = limiter.controller.select(user_api="blas").lib_controllers
here, there = (lambda call: call()), (lambda call: other.submit(call).result())
before = {library.get_num_threads() for library in libraries}
for first, second in (here, there), (there, here):
    first(limiter.__enter__)
    assert {library.get_num_threads() for library in libraries} == {1}
    second(limiter.__exit__)
    assert {library.get_num_threads() for library in libraries} == before
"""
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"})
